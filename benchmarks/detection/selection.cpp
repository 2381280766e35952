#include "benchmarks/detection/selection.hpp"

#include <algorithm>

#include <gradcheck/op/registry.hpp>

namespace gradcheck::benchmark {

std::string to_string(Size size) { return size == Size::Small ? "small" : "large"; }

bool Selection::has(DType dtype) const {
  return dtypes.empty() || std::ranges::count(dtypes, dtype) > 0;
}

bool Selection::has(Size size) const {
  return sizes.empty() || std::ranges::count(sizes, size) > 0;
}

std::vector<Op> ops_of(const Selection& selection) {
  std::vector<Op> ops;
  Index number = 0;
  for (const std::string& name :
       selection.ops.empty() ? Registry::builtin().op_names() : selection.ops) {
    const Op op = catalogue(name);
    if (op.is_differentiable() && selection.is_in_shard(number++)) ops.push_back(op);
  }
  return ops;
}

std::vector<GradientTestCase> cases_of(const Selection& selection, const Op& op,
                                       const Example& example) {
  std::vector<GradientTestCase> cases;
  for (const DType dtype : op.dtypes()) {
    if (!selection.has(dtype) || !op.backward(dtype, Device::cpu())) continue;
    const GradientTestCase test_case = GradientTestCase(op, dtype, example.shapes)
                                           .with_attrs(example.attrs)
                                           .with_device(Device::cpu());
    for (std::uint64_t i = 0; i < selection.seed_count; ++i)
      cases.push_back(test_case.with_seed(selection.first_seed + i));
  }
  return cases;
}

GradientTestCase with_op(const GradientTestCase& test_case, const Op& op) {
  return GradientTestCase(op, test_case.dtype(), test_case.input_shapes())
      .with_attrs(test_case.attrs())
      .with_device(Device::cpu())
      .with_seed(test_case.seed());
}

}  // namespace gradcheck::benchmark
