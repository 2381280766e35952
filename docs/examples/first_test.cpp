// One op and one case, in a Catch2 test.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

const Op softplus =
    Op("softplus")
        .with_elementwise_reference([](auto x) { return math::log1p(math::exp(x)); })
        .with_backward(DType::BF16, Device::cpu(), [](const BackwardCall& call) {
          const auto* x = call.input<BFloat16>(0);
          const auto* upstream = call.upstream<BFloat16>(0);
          auto* gradient = call.gradient<BFloat16>(0);
          const Index size = call.input(0).size();
          for (Index i = 0; i < size; ++i) gradient[i] = upstream[i] / (1 + std::exp(-x[i]));
        });

TEST_CASE("softplus") {
  CHECK_THAT(GradientTestCase(softplus, DType::BF16, {{64, 4096}}), PassesGradcheck());
}
