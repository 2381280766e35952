// The manual's shorter examples.
#include <iostream>

#include <gradcheck/catch2.hpp>

using namespace gradcheck;

TEST_CASE("a case") {
  const Result result = GradientTestCase("softmax", DType::BF16, {{64, 4096}})
                            .with_attr("axis", 0)
                            .with_property(GradientProperty::Linearity)
                            .run();
  CHECK(result.passed());
}

TEST_CASE("a borrowed reference") {
  const BackwardKernel my_backward = catalogue("softmax").backward(DType::BF16, Device::cpu());
  const Op mine = catalogue("softmax").with_backward(DType::BF16, Device::cpu(), my_backward);
  CHECK_THAT(GradientTestCase(mine, DType::BF16, {{8, 16}}), PassesGradcheck());
}

TEST_CASE("the harness") {
  const GradientTestCase test_case("tanh", DType::F32, {{8}});
  const HarnessReport report = HardwareHarness().run(
      [&](const DeviceTestTarget& target) { return test_case.with_device(target.device).run(); });
  std::cout << report;
  CHECK(report.passed());
}
