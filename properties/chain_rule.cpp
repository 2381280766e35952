// The op followed by another, through both backward kernels, agrees with finite differences. The
// upstream gradient then depends on the forward kernel's output, as it does in a network.
#include <algorithm>
#include <cmath>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

// y + (sqrt(c^2 + y^2) - c) / 2. Its slope stays between 1/2 and 3/2, so it hides no element, and
// with c as large as the outputs it barely amplifies their rounding.
Op bend(const Tensor& output) {
  double c = 1;
  for (const double y : output.values()) {
    if (std::isfinite(y)) c = std::max(c, std::abs(y));
  }
  const auto backward = [c](const BackwardCall& call) {
    dispatch_any_float(call.dtype(), [&]<class T>(T) {
      const T* const y = call.input<T>(0);
      const T* const upstream = call.upstream<T>(0);
      T* const gradient = call.gradient<T>(0);
      const Index size = call.input(0).size();
      for (Index i = 0; i < size; ++i) {
        const double value = y[i];
        const double sine = std::isinf(value) ? 0 : value / std::hypot(c, value);
        gradient[i] = static_cast<T>(upstream[i] * (1 + sine / 2));
      }
    });
  };
  return Op("bend")
      .with_elementwise_reference([c](auto y) { return y + y * (y / (math::hypot(c, y) + c)) / 2; })
      .with_backward(float_dtypes(), Device::cpu(), backward)
      .with_backward(float8_dtypes(), Device::cpu(), backward);
}

PropertyResult check_chain_rule(CheckContext& context) {
  context.gradients();  // Ends here if an output overflowed.
  std::vector<Tensor> middle = context.upstream();
  CheckContext::Followers followers(middle.size());
  for (std::size_t k = 0; k < middle.size(); ++k) {
    const Tensor& output = context.outputs()[k];
    if (!is_float(output.dtype())) continue;
    const Op follower = bend(output);
    middle[k] = context.backward_of(follower, output, middle[k]);
    followers[k] = follower;
  }
  return context.check_composed_gradients(middle, followers);
}

}  // namespace

constinit const GradientProperty GradientProperty::ChainRule(BuiltIn{"ChainRule",
                                                                     check_chain_rule});

}  // namespace gradcheck
