// logsumexp(logits) - logits[label] along the last axis, reduced by "mean", "sum" or "none". A row
// whose label is `ignore_index` has no loss, and is left out of the mean. That of no rows is 0.
#include "ops/loss/cross_entropy.hpp"

#include "ops/support/cpu.hpp"
#include "ops/support/shapes.hpp"

namespace gradcheck::ops {
namespace {

std::vector<Shape> cross_entropy_shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
  if (in[0].rank() < 1 || in[0][-1] == 0 || in[0].without_axis(-1) != in[1]) {
    throw Error("expected logits [..., classes] and labels [...], got " + to_string(in[0]) +
                " and " + to_string(in[1]));
  }
  const std::string& reduction = attrs.text("reduction");
  if (reduction != "mean" && reduction != "sum" && reduction != "none") {
    throw Error("expected reduction mean, sum or none, got '" + reduction + "'");
  }
  return {reduction == "none" ? in[1] : Shape{}};
}

constexpr Index kDefaultIgnored = -100;

// Any other ignore_index than the default is drawn for a quarter of the rows.
std::vector<double> draw_labels(const Draw& draw) {
  const Index ignored = draw.attrs.integer("ignore_index");
  std::vector<double> labels(draw.shape.size());
  for (Index i = 0; i < draw.shape.size(); ++i) {
    const bool is_ignored = ignored != kDefaultIgnored && draw.random.below(4, ~i) == 0;
    labels[i] = is_ignored ? ignored : draw.random.below(draw.input_shapes[0][-1], i);
  }
  return labels;
}

// Throws if a label is neither a class nor ignored.
CrossEntropy reduction_of(const Attrs& attrs, const std::vector<Index>& labels, Index classes) {
  CrossEntropy reduction(attrs);
  for (const Index label : labels) {
    if (label != reduction.ignored && (label < 0 || label >= classes)) reject_index(label, classes);
  }
  reduction.count(std::ssize(labels) - std::count(labels.begin(), labels.end(), reduction.ignored));
  return reduction;
}

template <class T>
void cross_entropy_reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
  const Index classes = in[0].shape()[-1];
  std::vector<Index> labels(in[1].size());
  for (Index row = 0; row < in[1].size(); ++row) labels[row] = in[1].index(row);
  const CrossEntropy reduction = reduction_of(attrs, labels, classes);
  for (Index row = 0; row < in[1].size(); ++row) {
    if (labels[row] == reduction.ignored) continue;
    const T* const x = &in[0][row * classes];
    const T largest = *std::max_element(x, x + classes);
    T sum = 0;
    for (Index k = 0; k < classes; ++k) sum += math::exp(x[k] - largest);
    const T loss = math::log(sum) - (x[labels[row]] - largest);
    out[0][reduction.output_of(row)] += loss / reduction.divisor;
  }
}

struct CrossEntropyKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const std::vector<Index> labels = load_indices(call.input(1));
    const Matrix<T> x = load<T>(call.input(0), std::ssize(labels), call.input(0).shape()[-1]);
    const CrossEntropy reduction = reduction_of(call.attrs(), labels, x.cols());
    Vector<T> losses = Vector<T>::Zero(x.rows());
#pragma omp parallel for if (x.size() > kParallelWork)
    for (Index row = 0; row < x.rows(); ++row) {
      if (labels[row] == reduction.ignored) continue;
      const Vector<T> shifted = x.row(row) - x.row(row).maxCoeff();
      const Vector<T> weights = exp_of(shifted);
      losses[row] = reduction.loss(weights.sum(), shifted[labels[row]]);
    }
    const T total = losses.template cast<double>().sum();
    store(reduction.per_row ? losses.data() : &total, call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const std::vector<Index> labels = load_indices(call.input(1));
    const Vector<T> upstream = load<T>(call.upstream(0));
    Matrix<T> x = load<T>(call.input(0), std::ssize(labels), call.input(0).shape()[-1]);
    const CrossEntropy reduction = reduction_of(call.attrs(), labels, x.cols());
#pragma omp parallel for if (x.size() > kParallelWork)
    for (Index row = 0; row < x.rows(); ++row) {
      if (labels[row] == reduction.ignored) {
        x.row(row) = 0;
        continue;
      }
      Vector<T> weights = exp_of(x.row(row) - x.row(row).maxCoeff());
      const T own = std::exchange(weights[labels[row]], 0);
      const T others = weights.sum();
      weights[labels[row]] = -others;
      x.row(row) = reduction.gradient(weights, own + others, upstream[reduction.output_of(row)]);
    }
    store_gradient(x, call, 0);
  }
};

}  // namespace

Op cross_entropy_op() {
  return with_cpu_kernels<CrossEntropyKernels>(
      Op("cross_entropy")
          .with_input("logits")
          .with_input("labels", Domain::custom(draw_labels), DType::I64)
          .with_attr("reduction", "mean")
          .with_attr("ignore_index", kDefaultIgnored)
          .with_shape_rule(cross_entropy_shape_rule)
          .with_fuzz_shapes(FuzzShapes::rowwise())
          .with_attr_choices("reduction", {"mean", "sum", "none"})
          .with_reference([](auto in, auto out, const Attrs& attrs) {
            cross_entropy_reference(in, out, attrs);
          })
          .with_example({{7, 29}, {7}})
          .with_example({{2, 3, 17}, {2, 3}}, {{"reduction", "none"}})
          .with_example({{13, 15}, {13}}, {{"ignore_index", -1}}));
}

}  // namespace gradcheck::ops
