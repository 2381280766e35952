// The kernels write all that they should and nothing else, and keep their promises about memory.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

using properties::Findings;

void find_unwritten(CheckContext& context, Findings& findings) {
  for (const int input : context.differentiable_inputs()) {
    const Tensor& gradient = context.gradients()[input];
    std::vector<Index> positions = gradient.non_finite_positions();
    std::erase_if(positions, [&](Index i) { return !context.is_unwritten(input, i); });
    if (positions.empty()) continue;
    findings.add(PropertyResult::from_faults(
        {{context.input_name(input),
          fmt::format("{} of {} never written, from [{}]{}", positions.size(), gradient.size(),
                      fmt::join(gradient.shape().coordinates(positions.front()), ", "),
                      std::ssize(positions) < gradient.size()
                          ? ""
                          : " (a kernel that adds to zeroed gradients needs with_accumulation())"),
          std::ssize(positions),
          {},
          Diagnosis{Pattern::NeverWritten, "never written"}}}));
  }
}

// Each element starts as large as its own gradient, so that neither drowns the other.
PropertyResult check_accumulation(CheckContext& context, const std::vector<int>& inputs) {
  const Random random = context.random().stream("BufferSafety");
  std::vector<Tensor> initial = context.gradients();
  for (const int input : inputs) {
    std::vector<double> values = initial[input].values();
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = values[i] == 0 ? 1 : random.sign(i) * values[i] / 2;
    initial[input] = Tensor(initial[input].dtype(), initial[input].shape(), values);
  }
  const std::vector<Tensor> sums = context.run({.initial_gradients = initial}).gradients;
  std::vector<Tensor> expected = initial;
  for (const int input : inputs)
    expected[input] = properties::combination(1, initial[input], 1, context.gradients()[input]);
  PropertyResult result =
      context.compare_gradients(sums, expected, inputs, "not added to what the buffer held");
  for (Fault& fault : result.faults) {
    for (const int input : inputs) {
      if (fault.tensor == context.input_name(input) && sums[input] == context.gradients()[input])
        fault.diagnosis = {Pattern::Overwritten, "overwritten where it should accumulate"};
    }
  }
  return result;
}

PropertyResult check_in_place(CheckContext& context, const InPlace& in_place) {
  constexpr std::array kNames{"upstream gradient", "output", "input"};
  return properties::compare_runs(
      context, context.run({.in_place = in_place}), context.results(),
      context.differentiable_inputs(),
      fmt::format("changed when the gradient of {} shares memory with {} {}",
                  context.input_name(in_place.input),
                  kNames.at(static_cast<std::size_t>(in_place.over)), in_place.index));
}

PropertyResult check_buffers(CheckContext& context) {
  Findings findings;
  findings.add_memory_faults(context.stray_writes(), context.changed_tensors(), "");
  if (!context.has_finite_results()) find_unwritten(context, findings);
  const Op& op = context.test_case().operation();
  std::vector<int> accumulated = context.differentiable_inputs();
  std::erase_if(accumulated, [&](int input) { return !op.accumulates(input); });
  if (!accumulated.empty()) findings.add(check_accumulation(context, accumulated));
  for (const InPlace& in_place :
       op.promises(context.test_case().dtype(), context.device()).in_place)
    findings.add(check_in_place(context, in_place));
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::BufferSafety(BuiltIn{"BufferSafety",
                                                                        check_buffers});

}  // namespace gradcheck
