// [..., k] times [k, n]: a matrix product, applied to every row of a.
#include "ops/linalg/matmul.hpp"

#include "ops/support/cpu.hpp"

namespace gradcheck::ops {
namespace {

std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
  if (in[0].rank() < 1 || in[1].rank() != 2 || in[0][-1] != in[1][0]) {
    throw Error("expected shapes [..., k] and [k, n], got " + to_string(in[0]) + " and " +
                to_string(in[1]));
  }
  std::vector<Index> extents = in[0].extents();
  extents.back() = in[1][1];
  return {Shape(extents)};
}

template <class T>
void reference(Inputs<T> in, Outputs<T> out) {
  const auto [m, k, n] = MatmulSizes(in[0].shape(), in[1].shape());
  for (Index row = 0; row < m; ++row) {
    T* const y = out[0].data() + row * n;
    for (Index inner = 0; inner < k; ++inner) {
      const T a = in[0][row * k + inner];
      const T* const b = in[1].data() + inner * n;
      for (Index column = 0; column < n; ++column) y[column] += a * b[column];
    }
  }
}

// Tiles of a fixed height make the sums the same for any number of threads.
template <class T>
Matrix<T> product(const Matrix<T>& a, const Matrix<T>& b) {
  constexpr Index kTile = 64;
  Matrix<T> y(a.rows(), b.cols());
#pragma omp parallel for if (a.size() * b.cols() > kParallelWork)
  for (Index row = 0; row < a.rows(); row += kTile) {
    const Index height = std::min(kTile, a.rows() - row);
    y.matrix().middleRows(row, height).noalias() = a.matrix().middleRows(row, height) * b.matrix();
  }
  return y;
}

struct Kernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const auto [m, k, n] = MatmulSizes(call);
    store(product(load<T>(call.input(0), m, k), load<T>(call.input(1), k, n)).data(),
          call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const auto [m, k, n] = MatmulSizes(call);
    const Matrix<T> upstream = load<T>(call.upstream(0), m, n);
    store_gradient(product<T>(upstream, load<T>(call.input(1), k, n).transpose()), call, 0);
    store_gradient(product<T>(load<T>(call.input(0), m, k).transpose(), upstream), call, 1);
  }
};

}  // namespace

Op matmul_op() {
  return with_cpu_kernels<Kernels>(
      Op("matmul")
          .with_input("a")
          .with_input("b")
          .with_shape_rule(shape_rule)
          .with_reference([](auto in, auto out) { reference(in, out); })
          .with_example({{7, 29}, {29, 11}})
          .with_example({{2, 3, 8}, {8, 8}}));
}

}  // namespace gradcheck::ops
