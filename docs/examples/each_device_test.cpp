// One test body for the CPU and every GPU.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

TEST_CASE("softmax on each device") {
  on_each_device([](const DeviceTestTarget& target) {
    CHECK_THAT(GradientTestCase("softmax", DType::BF16, {{16, 512}})
                   .with_device(target.device)
                   .with_property(GradientProperty::DeviceConsistency),
               PassesGradcheck());
  });
}
