// A property of your own.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

// Adding a constant to the first input changes no output, so its gradient sums to zero.
const GradientProperty shift_invariance("ShiftInvariance", [](CheckContext& context) {
  const Tensor& gradient = context.gradients()[0];
  if (gradient.size() == 0) return PropertyResult::skipped("the gradient is empty");
  double sum = 0;
  double budget = 0;
  for (Index i = 0; i < gradient.size(); ++i) {
    sum += gradient.at(i);
    budget += context.passing_budget(0, i, gradient.at(i));
  }
  if (std::abs(sum) <= budget) return PropertyResult::pass();
  return PropertyResult::fail("the gradient sums to " + std::to_string(sum));
});

TEST_CASE("softmax is shift invariant, and tanh is not") {
  const auto with_it = [](std::string_view op) {
    return GradientTestCase(op, DType::F32, {{8, 16}}).with_property(shift_invariance);
  };
  CHECK_THAT(with_it("softmax"), PassesGradcheck());
  CHECK_THAT(with_it("tanh"), !PassesGradcheck());
}
