// The plug-in of `./dev demo`: a bf16 SwiGLU backward kernel, right and wrong.
#include <cmath>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

// With `has_fault`, the loop over what is left after the last full tile of a row lacks a term.
void swiglu_backward(const BackwardCall& call, bool has_fault) {
  constexpr Index kTile = 16;
  const auto* gate = call.input<BFloat16>(0);
  const auto* up = call.input<BFloat16>(1);
  const auto* upstream = call.upstream<BFloat16>(0);
  auto* gate_gradient = call.gradient<BFloat16>(0);
  auto* up_gradient = call.gradient<BFloat16>(1);
  const Shape shape = call.input(0).shape();
  const Index width = shape[-1];

  for (Index i = 0; i < shape.size(); ++i) {
    const bool in_remainder = i % width >= width / kTile * kTile;
    const float sigmoid = 1 / (1 + std::exp(-gate[i]));
    const float silu = gate[i] * sigmoid;
    const float slope = has_fault && in_remainder ? sigmoid : sigmoid + silu * (1 - sigmoid);
    gate_gradient[i] = upstream[i] * up[i] * slope;
    up_gradient[i] = upstream[i] * silu;
  }
}

Op swiglu(const std::string& name, bool has_fault) {
  return Op(name)
      .with_input("gate")
      .with_input("up")
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
        if (in[0] != in[1]) throw Error("expected gate and up of one shape");
        return std::vector{in[0]};
      })
      .with_elementwise_reference(
          [](auto gate, auto up) { return gate / (1 + math::exp(-gate)) * up; })
      .with_backward(DType::BF16, Device::cpu(),
                     [=](const BackwardCall& call) { swiglu_backward(call, has_fault); })
      .with_example({{64, 4097}, {64, 4097}});
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(swiglu("swiglu_right", false));
  registry.add(swiglu("swiglu_wrong", true));
}
