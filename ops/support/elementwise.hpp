// An op that applies a function of N scalars to its broadcast inputs. F derives from this, and has:
//
//   definition(x...)   the reference, in any scalar type
//   value(x...)        the kernels' value. Leave it out if that is the definition in double
//   slope(x), or slopes(x...) as an array
//   curvature(x), or curvatures(x...) as a matrix. Leave it out if F is piecewise linear
//
// If the op has attributes, F is constructed from them. If it declares kIsHolomorphic, see
// complex.hpp.
#pragma once

#include <array>
#include <numbers>
#include <tuple>
#include <vector>

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

template <int N>
using Slopes = std::array<double, N>;
template <int N>
using Curvatures = std::array<Slopes<N>, N>;

/// The part that ops with no kernels need too.
template <class F, int N>
struct ElementwiseReference {
  static Op declare(Op op, const std::vector<std::string>& names, const Domain& domain) {
    for (const std::string& name : names) op = op.with_input(name, domain);
    op = op.with_fuzz_shapes(FuzzShapes::broadcast()).with_example(std::vector<Shape>(N, {7, 29}));
    if (N == 1) return op.with_example({{}});
    if (N == 2) return op.with_example({{3, 1, 17}, {5, 1}}).with_example({{}, {37}});
    return op;
  }

  static Op declare(const Op& op, const Domain& domain = Domain::normal()) {
    if (N == 1) return declare(op, {"x"}, domain);
    return declare(op, {"a", "b"}, domain);
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    evaluate(settings_from<F>(attrs), in, out[0], std::make_index_sequence<N>());
  }

 private:
  template <class T, std::size_t... k>
  static void evaluate(const F& f, Inputs<T> in, const Array<T>& y,
                       std::index_sequence<k...> /*inputs*/) {
    const std::array<const T*, N> x{in[k].data()...};
    if (((in[k].size() == y.size()) && ...)) {
      for (Index i = 0; i < y.size(); ++i) y.data()[i] = T(f.definition(x[k][i]...));
      return;
    }
    const std::array<std::vector<Index>, N> at{broadcast_positions(in[k].shape(), y.shape())...};
    for (Index i = 0; i < y.size(); ++i) y.data()[i] = T(f.definition(x[k][at[k][i]]...));
  }
};

/// F at each position of its broadcast inputs.
template <class F, int N>
struct Applied {
  template <class Machine>
  Applied(Machine& machine, const KernelCall& call, const Shape& shape)
      : f(settings_from<F>(call.attrs())) {
    for (int k = 0; k < N; ++k) x[k] = read_broadcast(machine, call.input(k), shape);
  }

  GRADCHECK_HOST_DEVICE double value(Index i) const {
    if constexpr (N == 1)
      return f.value(x[0][i]);
    else if constexpr (N == 2)
      return f.value(x[0][i], x[1][i]);
    else
      return f.value(x[0][i], x[1][i], x[2][i]);
  }

  GRADCHECK_HOST_DEVICE double slope(Index i, [[maybe_unused]] int input) const {
    if constexpr (N == 1)
      return f.slope(x[0][i]);
    else if constexpr (N == 2)
      return f.slopes(x[0][i], x[1][i])[input];
    else
      return f.slopes(x[0][i], x[1][i], x[2][i])[input];
  }

  double curvature([[maybe_unused]] Index i, [[maybe_unused]] int first,
                   [[maybe_unused]] int second) const {
    if constexpr (requires { f.curvature(0.0); })
      return f.curvature(x[0][i]);
    else if constexpr (requires { f.curvatures(0.0, 0.0); })
      return f.curvatures(x[0][i], x[1][i])[first][second];
    else
      return 0;
  }

  F f;
  const double* x[N]{};
};

template <class F, int N = 1>
struct Elementwise : ElementwiseReference<F, N> {
  template <class... Doubles>
  GRADCHECK_HOST_DEVICE double value(Doubles... x) const {
    return static_cast<const F&>(*this).definition(x...);
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Applied<F, N> f(machine, call, call.output(0).shape());
    double* const y = machine.write(call.output(0));
    machine.for_each(call.output(0).size(), 1,
                     [=] GRADCHECK_KERNEL(Index i) { y[i] = f.value(i); });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Shape shape = call.upstream(0).shape();
    const Applied<F, N> f(machine, call, shape);
    const double* const upstream = machine.read(call.upstream(0));
    for (int input = 0; input < N; ++input) {
      if (!call.wants_gradient(input)) continue;
      const bool is_broadcast = call.input(input).size() != shape.size();
      double* const terms =
          is_broadcast ? machine.scratch(shape.size()) : machine.write(call.gradient(input));
      machine.for_each(shape.size(), 1, [=] GRADCHECK_KERNEL(Index i) {
        terms[i] = upstream[i] * f.slope(i, input);
      });
      if (is_broadcast) write_sums(machine, terms, shape, call.gradient(input));
    }
  }

  /// For the CPU only, as is double_backward.
  template <class Machine>
  static void jvp(Machine& machine, const JvpCall& call) {
    const Shape shape = call.output(0).shape();
    Directions tangents{};
    for (int k = 0; k < N; ++k) {
      if (call.has_tangent(k)) tangents[k] = read_broadcast(machine, call.tangent(k), shape);
    }
    push_forward(machine, Applied<F, N>(machine, call, shape), tangents, call.output_tangent(0));
  }

  template <class Machine>
  static void double_backward(Machine& machine, const DoubleBackwardCall& call) {
    const Shape shape = call.upstream(0).shape();
    const Applied<F, N> f(machine, call, shape);
    const double* const upstream = machine.read(call.upstream(0));
    Directions cotangents{};
    for (int k = 0; k < N; ++k) {
      if (call.wants_gradient(k)) cotangents[k] = read_broadcast(machine, call.cotangent(k), shape);
    }
    push_forward(machine, f, cotangents, call.upstream_gradient(0));
    for (int input = 0; input < N; ++input) {
      if (!call.wants_gradient(input)) continue;
      double* const terms = machine.scratch(shape.size());
      machine.for_each(shape.size(), N, [&](Index i) {
        for (int k = 0; k < N; ++k) {
          if (cotangents[k] != nullptr)
            terms[i] += upstream[i] * cotangents[k][i] * f.curvature(i, k, input);
        }
      });
      write_sums(machine, terms, shape, call.gradient(input));
    }
  }

 private:
  /// Null for an input that does not move, whose slope may not exist.
  using Directions = std::array<const double*, N>;

  template <class Machine>
  static void push_forward(Machine& machine, const Applied<F, N>& f, const Directions& directions,
                           const TensorView& view) {
    double* const change = write_filled(machine, view, 0);
    machine.for_each(view.size(), N, [&](Index i) {
      for (int k = 0; k < N; ++k) {
        if (directions[k] != nullptr) change[i] += directions[k][i] * f.slope(i, k);
      }
    });
  }
};

}  // namespace gradcheck::ops
