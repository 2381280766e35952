// What a kernel that is narrower or coarser than a catalogue op can declare.
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Op last_axis_softmax(const Op& borrowed) {
  return borrowed.with_backward(DType::F32, Device::cpu(), [](const BackwardCall& call) {
    const auto* y = call.output<float>(0);
    const auto* upstream = call.upstream<float>(0);
    const Shape shape = call.input(0).shape();
    const Index width = shape.rank() == 0 ? 1 : shape[-1];
    for (Index row = 0; row < shape.size(); row += width) {
      double sum = 0;
      for (Index i = row; i < row + width; ++i) sum += double{y[i]} * upstream[i];
      for (Index i = row; i < row + width; ++i)
        call.gradient<float>(0)[i] = static_cast<float>(y[i] * (upstream[i] - sum));
    }
  });
}

Verdict on_examples(const Op& op) {
  std::vector<Result> results;
  for (const Example& example : op.examples()) {
    GradientTestCase test_case(op, DType::F32, example.shapes);
    for (const auto& [name, value] : example.attrs) test_case = test_case.with_attr(name, value);
    results.push_back(test_case.with_device(Device::cpu()).run());
  }
  return overall_verdict(results);
}

TEST_CASE("a fixed attribute holds in the examples and in the fuzzer") {
  const Op any_axis = last_axis_softmax(catalogue("softmax").without_kernels());
  const Op fixed = any_axis.with_fixed_attr("axis", -1);
  CHECK(on_examples(any_axis) == Verdict::Fail);
  CHECK(on_examples(fixed) == Verdict::Pass);
  CHECK(fixed.examples().size() == any_axis.examples().size());
  CHECK(overall_verdict(GradientFuzzer(any_axis).with_cases(60).run()) == Verdict::Fail);
  CHECK_THAT(GradientFuzzer(fixed).with_cases(60), SurvivesFuzzing());
  CHECK_ERROR(any_axis.with_fixed_attr("axes", 0), "axes");
}

TEST_CASE("a borrowed op can have only examples of its own") {
  const Op op = catalogue("softmax").without_examples().with_example({{3, 5}});
  REQUIRE(op.examples().size() == 1);
  CHECK(on_examples(last_axis_softmax(op.without_kernels())) == Verdict::Pass);
}

// As it ships: each angle is a product that is rounded to f32.
void rope_with_f32_angles(const BackwardCall& call) {
  const Index pairs = call.input(0).shape()[-1] / 2;
  const auto* upstream = call.upstream<float>(0);
  for (Index position = 0; position < call.input(0).shape()[0]; ++position) {
    for (Index j = 0; j < pairs; ++j) {
      const float angle = static_cast<float>(position) *
                          std::pow(1e4F, -static_cast<float>(j) / static_cast<float>(pairs));
      const Index a = 2 * pairs * position + j;
      const Index b = a + pairs;
      call.gradient<float>(0)[a] = upstream[a] * std::cos(angle) + upstream[b] * std::sin(angle);
      call.gradient<float>(0)[b] = upstream[b] * std::cos(angle) - upstream[a] * std::sin(angle);
    }
  }
}

TEST_CASE("a known loss widens the budgets of one dtype, and the reports say so") {
  const Op rope = catalogue("rope").without_kernels().with_backward(DType::F32, Device::cpu(),
                                                                    rope_with_f32_angles);
  const auto run = [](const Op& op) { return GradientTestCase(op, DType::F32, {{512, 64}}).run(); };
  const Op declared = rope.with_known_loss(DType::F32, 100, "the angles are rounded to f32");
  CHECK_THAT(run(rope), Fails());
  CHECK_THAT(run(rope.with_known_loss(DType::BF16, 100, "elsewhere")), Fails());
  CHECK_THAT(run(declared), Passes("known loss of 100x: the angles are rounded to f32"));
  CHECK_THAT(run(spoiled(declared, 0, scaled_by(1.01))), Fails("known loss of 100x"));

  CHECK_ERROR(rope.with_known_loss(DType::F32, 0.5, "less"), "above 1");
  CHECK_ERROR(rope.with_known_loss(DType::F32, 2, ""), "needs a reason");
}

TEST_CASE("the catalogue declares no loss") {
  for (const std::string& name : Registry::builtin().op_names()) {
    for (const DType dtype : float_dtypes()) CHECK(!catalogue(name).known_loss(dtype));
  }
}

}  // namespace
}  // namespace gradcheck::testing
