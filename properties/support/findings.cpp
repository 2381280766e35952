#include "properties/support/findings.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace gradcheck::properties {

void Findings::add(PropertyResult part, const std::string& circumstance) {
  const std::string opening = circumstance.empty() ? "" : circumstance + ", ";
  whole_.verdict = std::max(whole_.verdict, part.verdict);
  whole_.resolution = std::max(whole_.resolution, part.resolution);
  if (!part.message.empty())
    whole_.message += (whole_.message.empty() ? "" : "\n") + opening + part.message;
  for (Fault& fault : part.faults) {
    fault.description.insert(0, opening);
    whole_.faults.push_back(std::move(fault));
  }
}

void Findings::add_memory_faults(const KernelResults& results, const std::string& circumstance) {
  add(PropertyResult::pass());
  for (const std::string& sentence : results.stray_writes)
    add(PropertyResult::fail(sentence), circumstance);
  for (const std::string& sentence : results.changed_tensors)
    add(PropertyResult::fail(sentence), circumstance);
}

PropertyResult Findings::result() const {
  PropertyResult result = whole_;
  if (result.verdict != Verdict::Pass) result.resolution.reset();
  return result;
}

bool has_nonzero(const std::vector<Tensor>& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return std::ranges::any_of(tensor.values(), [](double value) { return value != 0; });
  });
}

void name_worst_input(const CheckContext& context, const std::vector<Tensor>& inputs,
                      Fault& fault) {
  for (const int input : context.differentiable_inputs()) {
    if (fault.worst.empty() || context.input_name(input) != fault.tensor) continue;
    const Tensor& x = inputs[input];
    fault.description += fmt::format(", the worst where {} is {:.9g}", fault.tensor,
                                     x.at(x.shape().position(fault.worst.front().coordinates)));
  }
}

}  // namespace gradcheck::properties
