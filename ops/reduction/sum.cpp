// The sum over some axes, or over all of them if none is named.
#include "ops/support/cpu.hpp"
#include "ops/support/groupwise.hpp"
#include "ops/support/shapes.hpp"

namespace gradcheck::ops {
namespace {

// For each element of the input, the output that it is added to.
std::vector<Index> targets(const Shape& shape, const Attrs& attrs) {
  return broadcast_positions(reduced_shape(shape, attrs, true), shape);
}

template <class T>
void sum_reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
  const std::vector<Index> target = targets(in[0].shape(), attrs);
  for (Index i = 0; i < in[0].size(); ++i) out[0][target[i]] += in[0][i];
}

struct SumKernels {
  // Kahan's summation: the error does not grow with the number of terms.
  template <class T>
  static void forward(const ForwardCall& call) {
    const Vector<T> x = load<T>(call.input(0));
    const std::vector<Index> target = targets(call.input(0).shape(), call.attrs());
    Vector<T> sums = Vector<T>::Zero(call.output(0).size());
    Vector<T> excess = sums;
    for (Index i = 0; i < x.size(); ++i) {
      const T term = x[i] - excess[target[i]];
      const T sum = sums[target[i]] + term;
      excess[target[i]] = std::isfinite(sum) ? (sum - sums[target[i]]) - term : 0;
      sums[target[i]] = sum;
    }
    store(sums.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Vector<T> gradient =
        load<T>(call.upstream(0))(targets(call.input(0).shape(), call.attrs()));
    store_gradient(gradient, call, 0);
  }
};

}  // namespace

struct Sum : Reduction<Sum> {};  // For its declaration alone.

Op sum_op() {
  return with_cpu_kernels<SumKernels>(Reduction<Sum>::declare(Op("sum")).with_reference(
      [](auto in, auto out, const Attrs& attrs) { sum_reference(in, out, attrs); }));
}

}  // namespace gradcheck::ops
