// The complex reference and CPU kernels of a holomorphic elementwise function, whose definition
// and slopes take any scalar type. They compute in c128.
#pragma once

#include <array>
#include <complex>
#include <tuple>

#include "ops/support/convert.hpp"
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

using Complex = std::complex<double>;

std::vector<Complex> load_complex(const ConstTensorView& view, const Shape& broadcast_to);

/// Stores the sums of `terms`, of `shape`, over the axes along which the view is broadcast.
void store_complex_sums(const std::vector<Complex>& terms, const Shape& shape,
                        const TensorView& view);

template <class F>
struct ComplexElementwise {
  static constexpr bool kIsUnary = requires { F::slope(0.0); };

  /// `function` of the inputs' elements, at each position of the output.
  template <class Function>
  static std::vector<Complex> each(const KernelCall& call, const Shape& shape,
                                   const Function& function) {
    std::vector<Complex> values = load_complex(call.input(0), shape);
    if constexpr (kIsUnary) {
      for (Complex& x : values) x = function(x);
    } else {
      const std::vector<Complex> b = load_complex(call.input(1), shape);
      for (Index i = 0; i < shape.size(); ++i) values[i] = function(values[i], b[i]);
    }
    return values;
  }

  static void forward(const ForwardCall& call) {
    store(each(call, call.output(0).shape(), [](auto... x) { return F::definition(x...); }).data(),
          call.output(0));
  }

  static void backward(const BackwardCall& call) {
    const Shape shape = call.upstream(0).shape();
    const std::vector<Complex> upstream = load_complex(call.upstream(0), shape);
    for (int input = 0; input < call.input_count(); ++input) {
      if (!call.wants_gradient(input)) continue;
      std::vector<Complex> terms = each(call, shape, [&](auto... x) {
        if constexpr (kIsUnary)
          return F::slope(x...);
        else
          return F::slopes(x...)[input];
      });
      for (Index i = 0; i < shape.size(); ++i) terms[i] = upstream[i] * std::conj(terms[i]);
      store_complex_sums(terms, shape, call.gradient(input));
    }
  }

  static Op added_to(const Op& op) {
    return op
        .with_complex_reference(
            [](auto in, auto out, const Attrs& attrs) { F::reference(in, out, attrs); })
        .with_forward(complex_dtypes(), Device::cpu(), forward)
        .with_backward(complex_dtypes(), Device::cpu(), backward);
  }
};

}  // namespace gradcheck::ops
