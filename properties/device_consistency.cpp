// The CPU's gradients and a GPU's agree, each being within one error budget of the truth.
#include "properties/support/agreement.hpp"

namespace gradcheck {
namespace {

PropertyResult check_devices(CheckContext& context) {
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  const GradientTestCase& test_case = context.test_case();
  std::string why_alone =
      "no other device has a " + to_string(test_case.dtype()) + " backward kernel";
  for (const Device peer : test_case.operation().devices(test_case.dtype())) {
    if (peer.is_cpu() == context.device().is_cpu()) continue;
    if (const auto why = peer.why_unavailable()) {
      why_alone = to_string(peer) + ": " + *why;
      continue;
    }
    properties::Agreement agreement(context, context.random().stream("DeviceConsistency"));
    const std::vector<Tensor> expected = context.gradients_on(peer);
    for (const int input : context.differentiable_inputs()) {
      agreement.compare(input, context.gradients()[input].values(), expected[input].values(), 2,
                        "where " + to_string(context.device()) + " does not give what " +
                            to_string(peer) + " does");
    }
    return agreement.result();
  }
  return PropertyResult::skipped(why_alone);
}

}  // namespace

constinit const GradientProperty GradientProperty::DeviceConsistency(BuiltIn{"DeviceConsistency",
                                                                             check_devices});

}  // namespace gradcheck
