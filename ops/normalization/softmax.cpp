// exp(x) divided by its sum along an axis.
#include "ops/normalization/softmax.hpp"

#include "ops/support/cpu.hpp"

namespace gradcheck::ops {
namespace {

template <class T>
void softmax_reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
  const Lanes lanes(in[0].shape(), attrs.integer("axis"));
  for (Index lane = 0; lane < lanes.count && lanes.length > 0; ++lane) {
    const T* const x = &in[0][lanes.start(lane)];
    T* const y = &out[0][lanes.start(lane)];
    const Index end = lanes.length * lanes.stride;
    T largest = x[0];
    for (Index k = 0; k < end; k += lanes.stride) largest = math::max(largest, x[k]);
    T sum = 0;
    for (Index k = 0; k < end; k += lanes.stride) sum += y[k] = math::exp(x[k] - largest);
    for (Index k = 0; k < end; k += lanes.stride) y[k] /= sum;
  }
}

template <class Values>
auto lane_of(const Lanes& lanes, Values& values, Index lane) {
  return values(Eigen::seqN(lanes.start(lane), lanes.length, lanes.stride));
}

struct SoftmaxKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Lanes lanes = Softmax::lanes(call);
    Vector<T> values = load<T>(call.input(0));
    if (values.size() == 0) return;
#pragma omp parallel for if (values.size() > kParallelWork)
    for (Index lane = 0; lane < lanes.count; ++lane) {
      Vector<T> x = lane_of(lanes, values, lane);
      x = exp_of(x - x.maxCoeff());
      lane_of(lanes, values, lane) = x / x.sum();
    }
    store(values.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Lanes lanes = Softmax::lanes(call);
    const Vector<T> outputs = load<T>(call.output(0));
    Vector<T> gradient = load<T>(call.upstream(0));
    if (gradient.size() == 0) return;
#pragma omp parallel for if (gradient.size() > kParallelWork)
    for (Index lane = 0; lane < lanes.count; ++lane) {
      const Vector<T> y = lane_of(lanes, outputs, lane);
      const Vector<T> upstream = lane_of(lanes, gradient, lane);
      lane_of(lanes, gradient, lane) = Softmax::gradient(y, upstream, (upstream * y).sum());
    }
    store_gradient(gradient, call, 0);
  }
};

}  // namespace

Op softmax_op() {
  return with_cpu_kernels<SoftmaxKernels>(
      Op("softmax")
          .with_input("x")
          .with_attr("axis", -1)
          .with_fuzz_shapes(FuzzShapes::reduction())
          .with_shape_rule([](const std::vector<Shape>& in, const Attrs& attrs) {
            in[0].resolve_axis(attrs.integer("axis"));
            return in;
          })
          .with_reference(
              [](auto in, auto out, const Attrs& attrs) { softmax_reference(in, out, attrs); })
          .with_exemption("RelativeAccuracy",
                          "the backward reads the rounded output, as is usual, so it cancels where "
                          "that is near 1")
          .with_example({{7, 29}})
          .with_example({{3, 13, 5}}, {{"axis", 1}}));
}

}  // namespace gradcheck::ops
