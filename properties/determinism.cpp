// The kernels give the same results on every run: within the error budget, or bit for bit if they
// promise that.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

constexpr int kRuns = 8;

std::optional<Fault> difference(FaultCollector collector, const Tensor& actual,
                                const Tensor& expected) {
  if (actual == expected) return std::nullopt;
  for (Index i = 0; i < actual.size(); ++i) collector.compare(i, actual.at(i), expected.at(i), 0);
  return collector.fault("not the same on another run, though the kernel promises that");
}

std::vector<Fault> differences(CheckContext& context, const KernelResults& again) {
  std::vector<Fault> faults;
  for (int k = 0; k < std::ssize(again.outputs); ++k) {
    const Tensor& output = context.outputs()[k];
    if (auto fault =
            difference({context.output_name(k), output.shape(), "value"}, again.outputs[k], output))
      faults.push_back(*fault);
  }
  for (const int input : context.differentiable_inputs()) {
    const Tensor& gradient = context.gradients()[input];
    if (auto fault = difference({context.input_name(input), gradient.shape()},
                                again.gradients[input], gradient))
      faults.push_back(*fault);
  }
  return faults;
}

PropertyResult check_determinism(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  const bool is_promised =
      test_case.operation().promises(test_case.dtype(), context.device()).is_deterministic;
  bool varies = false;
  for (int run = 0; run < kRuns; ++run) {
    const KernelResults again = context.run({});
    const std::vector<Fault> faults = differences(context, again);
    if (faults.empty()) continue;
    if (is_promised) return PropertyResult::from_faults(faults);
    varies = true;
    properties::Findings findings;
    findings.add_differences(context, again, context.results(), "not the same on another run");
    if (findings.result().verdict != Verdict::Pass) return findings.result();
  }
  return PropertyResult::pass(varies ? "the results vary from run to run, within the error budget"
                                     : "");
}

}  // namespace

constinit const GradientProperty GradientProperty::Determinism(BuiltIn{"Determinism",
                                                                       check_determinism});

}  // namespace gradcheck
