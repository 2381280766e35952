#include "tests/faults/row.hpp"

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/signature.hpp>

#include "tests/faults/variants.hpp"

namespace gradcheck::testing::faults {
namespace {

Tensor tensor_of(const Values& values, const detail::Slot& slot) {
  const Tensor tensor(DType::F64, slot.shape,
                      values.size() == 1 ? Values(slot.shape.size(), values[0]) : values);
  return slot.is_complex ? Tensor::from_parts(tensor) : tensor;
}

GradientTestCase case_of(const Row& row, const Op& op, DType dtype) {
  GradientTestCase test_case = GradientTestCase(op, dtype, row.at.shapes)
                                   .with_device(Device::cpu())
                                   .with_attrs(row.at.attrs);
  const detail::Signature signature(op, dtype, row.at.shapes, test_case.attrs());
  for (int i = 0; i < std::ssize(row.at.inputs); ++i) {
    if (row.at.inputs[i].empty()) continue;
    test_case = test_case.with_input(i, tensor_of(row.at.inputs[i], signature.inputs[i]));
  }
  if (!row.at.upstream.empty())
    test_case = test_case.with_upstream(tensor_of(row.at.upstream, signature.outputs[0]));
  return row.property ? test_case.with_property(*row.property) : test_case;
}

}  // namespace

std::vector<Trial> trials_of(const Row& row) {
  std::vector<Trial> trials;
  for (const DType dtype : row.dtypes) {
    const auto add = [&](std::string_view kernel, const Op& op, Verdict expected,
                         const Values& values) {
      const auto add_with = [&](std::string_view truth, const Op& variant) {
        trials.push_back({fmt::format("{} [{} {}, {}{}]", row.label, to_string(dtype),
                                      format_shapes(row.at.shapes), kernel, truth),
                          case_of(row, variant, dtype), expected, values});
      };
      if (!row.varies_truth || dtype == DType::F64) return add_with("", op);
      add_with(", reference alone", only_in(op, dtype));
      add_with(", f64 backward", with_kernels_of(only_in(op, dtype), row.right, DType::F64));
    };
    if (!row.repeats_right) add("right", row.right, row.right_verdict, row.gives.right);
    if (row.faulty) add("faulty", *row.faulty, Verdict::Fail, row.gives.faulty);
  }
  return trials;
}

}  // namespace gradcheck::testing::faults
