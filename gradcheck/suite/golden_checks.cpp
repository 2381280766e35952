#include <algorithm>

#include <gradcheck/compare/comparison_text.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/golden_checks.hpp>

namespace gradcheck::detail {
namespace {

// Calls `visit(name, slot, which list of KernelResults, position in it)`.
template <class Visit>
void for_each_result(const Signature& signature, const Visit& visit) {
  for (std::size_t k = 0; k < signature.outputs.size(); ++k)
    visit(signature.outputs[k].name, signature.outputs[k], &KernelResults::outputs, k);
  for (std::size_t k = 0; k < signature.saved.size(); ++k)
    visit(signature.saved[k].name, signature.saved[k], &KernelResults::saved, k);
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const InputSlot& input = signature.inputs[i];
    if (input.differentiable) visit(input.name + ".grad", input, &KernelResults::gradients, i);
  }
}

}  // namespace

void require_fit(const std::vector<SpatialCheck>& checks, const Signature& signature) {
  if (checks.empty()) return;
  std::map<std::string, Shape> shapes;
  for_each_result(signature, [&](const std::string& name, const Slot& slot, auto, std::size_t) {
    shapes.emplace(name, slot.kernel_shape());
  });
  for (const SpatialCheck& check : checks) {
    if (!shapes.contains(check.tensor))
      throw Error("SpatialCheck: " + unknown_name("tensor", check.tensor, keys_of(shapes)));
    check.require_valid(shapes[check.tensor]);
  }
}

PropertyResult result_of(const std::vector<Comparison>& comparisons) {
  PropertyResult result{.verdict = Verdict::Skipped};
  std::vector<std::string> remarks;
  for (const Comparison& comparison : comparisons) {
    result.verdict = graver(result.verdict, comparison.verdict);
    if (comparison.count == 0) {
      remarks.push_back(details(comparison));
      continue;
    }
    result.faults.push_back({.tensor = comparison.name,
                             .description = comparison.description + "; " + error_sizes(comparison),
                             .count = comparison.count,
                             .worst = comparison.worst,
                             .quantity = "value"});
  }
  result.message = join(remarks, "\n");
  return result;
}

NamedTensors named_results(const Signature& signature, const KernelResults& results) {
  NamedTensors named;
  for_each_result(signature,
                  [&](const std::string& name, const Slot& slot, auto list, std::size_t k) {
                    const Tensor& tensor = (results.*list)[k];
                    named.emplace(name, slot.kernel_form(tensor));
                  });
  return named;
}

}  // namespace gradcheck::detail
