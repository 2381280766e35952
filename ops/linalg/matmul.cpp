// Matrix products, with broadcast batch axes. A vector is one row of a, or one column of b.
#include "ops/linalg/matmul.hpp"

#include "ops/support/cpu.hpp"

namespace gradcheck::ops {
namespace {

Example matmul_fuzz_shapes(const FuzzDraw& draw) {
  const Shape batch = draw.shape("batch", 0, 2);
  const Index k = draw.extent("k");
  const auto operand = [&](const std::string& name, const Shape& matrix) {
    if (draw.integer(name + " is a vector", 0, 4) == 4) return Shape{k};
    return concatenated(draw.broadcast_part(name, batch), matrix);
  };
  return {{operand("a", {draw.extent("m"), k}), operand("b", {k, draw.extent("n")})}};
}

std::vector<Shape> matmul_shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
  if (in[0].rank() < 1 || in[1].rank() < 1 || in[0][-1] != in[1][in[1].rank() > 1 ? -2 : 0])
    reject_shapes(
        in[1].rank() > 2 ? "shapes [..., m, k] and [..., k, n]" : "shapes [..., k] and [k, n]", in);
  std::vector<Index> extents =
      broadcast({MatmulSizes::batch_of(in[0]), MatmulSizes::batch_of(in[1])}).extents();
  if (in[0].rank() > 1) extents.push_back(in[0][-2]);
  if (in[1].rank() > 1) extents.push_back(in[1][-1]);
  return {Shape(extents)};
}

template <class T>
void matmul_reference(Inputs<T> in, Outputs<T> out) {
  const MatmulSizes sizes(in[0].shape(), in[1].shape());
  for (Index i = 0; i < sizes.count(); ++i) {
    for (Index row = 0; row < sizes.m; ++row) {
      T* const y = out[0].data() + sizes.y_start(i) + row * sizes.n;
      for (Index inner = 0; inner < sizes.k; ++inner) {
        const T a = in[0][sizes.a_start(i) + row * sizes.k + inner];
        const T* const b = in[1].data() + sizes.b_start(i) + inner * sizes.n;
        for (Index column = 0; column < sizes.n; ++column) y[column] += a * b[column];
      }
    }
  }
}

// Tiles of a fixed height make the sums the same for any number of threads.
template <class T>
Matrix<T> tiled_product(const Matrix<T>& a, const Matrix<T>& b) {
  constexpr Index kTile = 64;
  Matrix<T> y(a.rows(), b.cols());
#pragma omp parallel for if (a.size() * b.cols() > kParallelWork)
  for (Index row = 0; row < a.rows(); row += kTile) {
    const Index height = std::min(kTile, a.rows() - row);
    y.matrix().middleRows(row, height).noalias() = a.matrix().middleRows(row, height) * b.matrix();
  }
  return y;
}

template <class T>
Eigen::Map<Matrix<T>> matrix_at(Vector<T>& values, Index start, Index rows, Index columns) {
  return {values.data() + start, rows, columns};
}

struct MatmulKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const MatmulSizes s(call);
    Vector<T> a = load<T>(call.input(0));
    Vector<T> b = load<T>(call.input(1));
    Vector<T> y(call.output(0).size());
    for (Index i = 0; i < s.count(); ++i) {
      matrix_at(y, s.y_start(i), s.m, s.n) = tiled_product<T>(matrix_at(a, s.a_start(i), s.m, s.k),
                                                              matrix_at(b, s.b_start(i), s.k, s.n));
    }
    store(y.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const MatmulSizes s(call);
    Vector<T> a = load<T>(call.input(0)).conjugate();
    Vector<T> b = load<T>(call.input(1)).conjugate();
    Vector<T> upstream = load<T>(call.upstream(0));
    Vector<T> of_a = Vector<T>::Zero(a.size());
    Vector<T> of_b = Vector<T>::Zero(b.size());
    for (Index i = 0; i < s.count(); ++i) {
      const Matrix<T> g = matrix_at(upstream, s.y_start(i), s.m, s.n);
      if (call.wants_gradient(0)) {
        matrix_at(of_a, s.a_start(i), s.m, s.k) +=
            tiled_product<T>(g, matrix_at(b, s.b_start(i), s.k, s.n).transpose());
      }
      if (call.wants_gradient(1)) {
        matrix_at(of_b, s.b_start(i), s.k, s.n) +=
            tiled_product<T>(matrix_at(a, s.a_start(i), s.m, s.k).transpose(), g);
      }
    }
    store_gradient(of_a, call, 0);
    store_gradient(of_b, call, 1);
  }
};

}  // namespace

Op matmul_op() {
  return with_cpu_kernels<MatmulKernels>(
      Op("matmul")
          .with_input("a")
          .with_input("b")
          .with_shape_rule(matmul_shape_rule)
          .with_fuzz_shapes(matmul_fuzz_shapes)
          .with_reference([](auto in, auto out) { matmul_reference(in, out); })
          .with_complex_reference([](auto in, auto out) { matmul_reference(in, out); })
          .with_forward(complex_dtypes(), Device::cpu(),
                        MatmulKernels::forward<std::complex<double>>)
          .with_backward(complex_dtypes(), Device::cpu(),
                         MatmulKernels::backward<std::complex<double>>)
          .with_example({{7, 29}, {29, 11}})
          .with_example({{2, 3, 8}, {8, 8}})
          .with_example({{2, 1, 5, 7}, {3, 7, 3}}));
}

}  // namespace gradcheck::ops
