// The rows of a table, by index.
#include "ops/support/cpu.hpp"

namespace gradcheck::ops {
namespace {

std::vector<Shape> embedding_shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
  if (in[0].rank() != 2)
    throw Error("expected a weight of shape [rows, width], got " + to_string(in[0]));
  return {concatenated(in[1], {in[0][1]})};
}

template <class T>
void embedding_reference(Inputs<T> in, Outputs<T> out) {
  const Index width = in[0].shape()[1];
  for (Index i = 0; i < in[1].size(); ++i) {
    const Index row = in[1].index(i);
    for (Index k = 0; k < width; ++k) out[0][i * width + k] = in[0](row, k);
  }
}

struct EmbeddingKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Shape table = call.input(0).shape();
    const Matrix<T> weight = load<T>(call.input(0), table[0], table[1]);
    const std::vector<Index> indices = load_indices(call.input(1));
    Matrix<T> rows(std::ssize(indices), table[1]);
#pragma omp parallel for if (rows.size() > kParallelWork)
    for (Index i = 0; i < rows.rows(); ++i) rows.row(i) = weight.row(indices[i]);
    store(rows.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    // Threads take columns, since rows repeat. Sums are in f64, since one may repeat often.
    constexpr Index kTile = 64;
    const Shape table = call.input(0).shape();
    const std::vector<Index> indices = load_indices(call.input(1));
    const Matrix<double> upstream = load<double>(call.upstream(0), std::ssize(indices), table[1]);
    Matrix<double> gradient = Matrix<double>::Zero(table[0], table[1]);
#pragma omp parallel for if (upstream.size() > kParallelWork)
    for (Index column = 0; column < upstream.cols(); column += kTile) {
      const Index width = std::min(kTile, upstream.cols() - column);
      for (Index i = 0; i < upstream.rows(); ++i) {
        gradient.row(indices[i]).segment(column, width) += upstream.row(i).segment(column, width);
      }
    }
    store_gradient(gradient, call, 0);
  }
};

}  // namespace

Op embedding_op() {
  return with_cpu_kernels<EmbeddingKernels>(
      Op("embedding")
          .with_input("weight")
          .with_input("indices", Domain::indices(0, 0))
          .with_fuzz_shapes([](const FuzzDraw& draw) {
            return Example{
                {{draw.extent("rows", 1), draw.extent("width")}, draw.shape("indices", 0, 3)}};
          })
          .with_shape_rule(embedding_shape_rule)
          .with_reference([](auto in, auto out) { embedding_reference(in, out); })
          .with_example({{11, 17}, {23}})
          .with_example({{37, 5}, {2, 3}}));
}

}  // namespace gradcheck::ops
