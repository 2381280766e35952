// The lower triangular L with L L^T = a. It reads a's symmetric part, so the gradient is symmetric.
#pragma once

#include "ops/support/decompositions.hpp"
#include "ops/support/square.hpp"

namespace gradcheck::ops {

struct Cholesky {
  static Op declare(const Op& op) {
    return op.with_input("a", Domain::positive_definite())
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(square_shapes)
        .with_example({{13, 13}})
        .with_example({{3, 5, 5}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    count_squares(in[0]);
    return in;
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    const Index n = in[0].shape()[-1];
    for (Index first = 0; first < in[0].size(); first += n * n) {
      const T* const a = in[0].data() + first;
      T* const lower = out[0].data() + first;
      for (Index r = 0; r < n; ++r) {
        for (Index c = 0; c <= r; ++c) {
          T rest = (a[r * n + c] + a[c * n + r]) / 2;
          for (Index k = 0; k < c; ++k) rest -= lower[r * n + k] * lower[c * n + k];
          lower[r * n + c] = c == r ? math::sqrt(rest) : rest / lower[c * n + c];
        }
      }
    }
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const double* const a = machine.read(call.input(0));
    double* const lower = machine.write(call.output(0));
    machine.for_each(count_squares(call.input(0).shape()), n * n,
                     [=](Index i) { cholesky_factor(a + i * n * n, n, lower + i * n * n); });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const double* const a = machine.read(call.input(0));
    const double* const upstream = machine.read(call.upstream(0));
    double* const gradient = write_gradient(machine, call, 0);
    machine.for_each(count_squares(call.input(0).shape()), n * n, [=](Index i) {
      cholesky_gradient(a + i * n * n, upstream + i * n * n, n, gradient + i * n * n);
    });
  }
};

}  // namespace gradcheck::ops
