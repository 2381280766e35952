// A gradient is the same whichever of the others are asked for.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

// Every subset of up to six inputs. Of more, each input alone, and all but each.
std::vector<std::vector<bool>> subsets(std::size_t count) {
  constexpr std::size_t kMostForAll = 6;
  std::vector<std::vector<bool>> all;
  for (std::size_t k = 0; k < (count <= kMostForAll ? (std::size_t{1} << count) - 2 : 2 * count);
       ++k) {
    std::vector<bool>& wanted = all.emplace_back(count);
    for (std::size_t i = 0; i < count; ++i)
      wanted[i] = count <= kMostForAll ? (((k + 1) >> i) & 1U) != 0 : (i == k / 2) == (k % 2 == 0);
  }
  return all;
}

PropertyResult check_subsets(CheckContext& context) {
  const std::vector<int> inputs = context.differentiable_inputs();
  if (inputs.size() < 2) return PropertyResult::skipped("only one input gets a gradient");
  properties::Findings findings;
  for (const std::vector<bool>& subset : subsets(inputs.size())) {
    KernelOptions options;
    std::vector<int> wanted;
    std::string names;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      (subset[i] ? wanted : options.unwanted).push_back(inputs[i]);
      if (subset[i]) names += (names.empty() ? "" : " and ") + context.input_name(inputs[i]);
    }
    const KernelResults results = context.run(options);
    findings.add(properties::compare_runs(context, results, context.results(), wanted,
                                          "not as when all are wanted"),
                 "with only " + names + " wanted");
    findings.add_memory_faults(results, "with only " + names + " wanted");
    if (findings.result().verdict == Verdict::Fail) break;
  }
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::PartialGradients(BuiltIn{"PartialGradients",
                                                                            check_subsets});

}  // namespace gradcheck
