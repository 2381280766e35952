#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("cuDNN's kernels pass, and fail when scaled by 1.01 or with one element zeroed") {
  Registry registry;
  const std::vector<std::string> names = registry.load_plugin(plugin_path("cudnn_ops"));
  REQUIRE(names.size() == 4);
  NEEDS_GPU();
  for (const std::string& name : names) {
    const Op& op = registry.op(name);
    for (const DType dtype : op.dtypes()) {
      CAPTURE(name, dtype);
      const auto run = [&](const Op& variant) {
        return gpu_case(variant, dtype, op.examples().front().shapes).run();
      };
      CHECK_THAT(run(op), Passes());
      CHECK_THAT(run(spoiled(op, 0, scaled_by(1.01))), Fails());
      CHECK_THAT(run(spoiled(op, 0, typical_element_zeroed())), Fails());
    }
  }
}

}  // namespace
}  // namespace gradcheck::testing
