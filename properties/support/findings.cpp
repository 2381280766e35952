#include "properties/support/findings.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace gradcheck::properties {

void Findings::add(PropertyResult part, const std::string& circumstance) {
  const std::string opening = circumstance.empty() ? "" : circumstance + ", ";
  if (is_less_grave(whole_.verdict, part.verdict)) whole_.reason = part.reason;
  whole_.verdict = graver(whole_.verdict, part.verdict);
  whole_.resolution = std::max(whole_.resolution, part.resolution);
  if (!part.message.empty())
    whole_.message += (whole_.message.empty() ? "" : "\n") + opening + part.message;
  for (Fault& fault : part.faults) {
    fault.description.insert(0, opening);
    whole_.faults.push_back(std::move(fault));
  }
}

void Findings::add_differences(CheckContext& context, const KernelResults& actual,
                               const KernelResults& expected, const std::string& what) {
  add(compare_runs(context, actual, expected, context.differentiable_inputs(), what));
  add(context.compare_outputs(actual.outputs, expected.outputs, what));
}

void Findings::add_memory_faults(const std::vector<std::string>& stray_writes,
                                 const std::vector<std::string>& changed_tensors,
                                 const std::string& circumstance) {
  add(PropertyResult::pass());
  for (const std::string& sentence : stray_writes)
    add(PropertyResult::fail(sentence), circumstance);
  for (const std::string& sentence : changed_tensors)
    add(PropertyResult::fail(sentence), circumstance);
}

PropertyResult Findings::result() const {
  PropertyResult result = whole_;
  if (result.verdict != Verdict::Pass) result.resolution.reset();
  return result;
}

PropertyResult compare_runs(CheckContext& context, const KernelResults& actual,
                            const KernelResults& expected, std::vector<int> inputs,
                            const std::string& what) {
  std::erase_if(inputs, [&](int i) { return actual.gradients[i] == expected.gradients[i]; });
  return context.compare_gradients(actual.gradients, expected.gradients, inputs, what);
}

std::optional<PropertyResult> find_race(CheckContext& context, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& upstream,
                                        const KernelOptions& options, const KernelResults& first,
                                        const KernelResults* right) {
  constexpr int kRuns = 8;
  const auto compare = [&](const KernelResults& actual, const KernelResults& expected) {
    Findings findings;
    findings.add_differences(context, actual, expected, "not the same on another run");
    return findings.result();
  };
  for (int run = 0; run < kRuns; ++run) {
    const KernelResults again = context.run_at(inputs, upstream, options);
    PropertyResult result = compare(again, first);
    if (result.verdict != Verdict::Fail ||
        (right != nullptr && compare(again, *right).verdict == Verdict::Fail))
      continue;
    for (Fault& fault : result.faults)
      fault.diagnosis = {
          Pattern::Race,
          "it changes from run to run: a race, or memory that is read before it is written"};
    return result;
  }
  return std::nullopt;
}

Tensor combination(double a, const Tensor& x, double b, const Tensor& y) {
  std::vector<double> values = x.values();
  std::ranges::transform(values, y.values(), values.begin(),
                         [&](double first, double second) { return a * first + b * second; });
  return {DType::F64, x.shape(), values};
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
