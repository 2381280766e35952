
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("oneDNN's kernels pass, and fail when scaled by 1.01 or with one element zeroed") {
  Registry registry;
  const std::vector<std::string> names = registry.load_plugin(plugin_path("onednn_ops"));
  REQUIRE(names.size() == 5);
  for (const std::string& name : names) {
    const Op& op = registry.op(name);
    for (const Result& result : GradientValidator(registry).validate_op(name))
      CHECK_THAT(result, Passes());

    const Example& example = op.examples().front();
    for (const DType dtype : op.dtypes()) {
      for (int input = 0; input < std::ssize(example.shapes); ++input) {
        CAPTURE(name, dtype, input);
        const auto run = [&](const Spoil& spoil) {
          return GradientTestCase(spoiled(op, input, spoil), dtype, example.shapes)
              .with_attrs(example.attrs)
              .run();
        };
        // In bf16, 1% is under three roundings, which a few elements cannot show.
        if (dtype == DType::F32 || example.shapes[input].size() >= 100) {
          CHECK(only_fault(run(scaled_by(1.01))).tensor == op.input_names()[input]);
        }
        Index position = 0;
        const Fault fault = only_fault(run(typical_element_zeroed(&position)));
        CHECK(fault.worst.at(0).coordinates == example.shapes[input].coordinates(position));
      }
    }
  }
}

}  // namespace
}  // namespace gradcheck::testing
