#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

// The kernel to check.
void softplus_backward(const BackwardCall& call) {
  const auto* x = call.input<BFloat16>(0);
  const auto* upstream = call.upstream<BFloat16>(0);
  auto* gradient = call.gradient<BFloat16>(0);
  const Index size = call.input(0).size();
  for (Index i = 0; i < size; ++i) gradient[i] = upstream[i] / (1 + std::exp(-x[i]));
}

GRADCHECK_PLUGIN(registry) {
  registry.add(Op("my_softplus")
                   .with_input("x")
                   .with_elementwise_reference([](auto x) { return math::log1p(math::exp(x)); })
                   .with_backward(DType::BF16, Device::cpu(), softplus_backward)
                   .with_example({{3, 7}})
                   .with_example({{64, 4096}}));
}
