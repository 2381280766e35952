// Terms that sum over a wide row, which a random upstream gradient all but cancels.
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

// The catalogue's op, with only a `share` of all but the direct term, whose factor is `slope`.
template <class Slope>
Op with_part_of_the_sums(const std::string& name, double share, const Slope& slope) {
  const Op right = catalogue(name);
  return right.without_kernels().with_backward(
      DType::BF16, Device::cpu(), [=](const BackwardCall& call) {
        right.backward(DType::BF16, Device::cpu())(call);
        BFloat16* const gradient = call.gradient<BFloat16>(0);
        for (Index i = 0; i < call.input(0).size(); ++i) {
          const double direct = call.upstream<BFloat16>(0)[i] * slope(call, i);
          gradient[i] = direct + share * (gradient[i] - direct);
        }
      });
}

constexpr Index kWidth = 4096;

TEST_CASE("a dropped or halved sum over a wide row fails in bf16") {
  const auto of_norm = [](const BackwardCall& call, Index i) {
    return double{call.input<BFloat16>(1)[i % kWidth]} * call.saved<float>("rstd")[i / kWidth];
  };
  const auto of_softmax = [](const BackwardCall& call, Index i) {
    return double{call.output<BFloat16>(0)[i]};
  };
  const Shape x{2, kWidth};
  for (const double share : {0.0, 0.5, 1.0}) {
    for (const GradientTestCase& test_case :
         {GradientTestCase(with_part_of_the_sums("rms_norm", share, of_norm), DType::BF16,
                           {x, {kWidth}}),
          GradientTestCase(with_part_of_the_sums("layer_norm", share, of_norm), DType::BF16,
                           {x, {kWidth}, {kWidth}}),
          GradientTestCase(with_part_of_the_sums("softmax", share, of_softmax), DType::BF16,
                           {x})}) {
      CAPTURE(share);
      for (const int seed : {0, 1})
        CHECK_THAT(test_case.with_seed(seed).run(), share == 1 ? Passes() : Fails());
    }
  }
}

}  // namespace
}  // namespace gradcheck::testing
