// The CPU's gradients and a GPU's agree, each being within one error budget of the truth.
#include <gradcheck/gradcheck.hpp>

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
    return context.compare_gradients(context.gradients(), context.gradients_on(peer),
                                     context.differentiable_inputs(),
                                     "where " + to_string(context.device()) +
                                         " does not give what " + to_string(peer) + " does");
  }
  return PropertyResult::skipped(why_alone);
}

}  // namespace

constinit const GradientProperty GradientProperty::DeviceConsistency(BuiltIn{"DeviceConsistency",
                                                                             check_devices});

}  // namespace gradcheck
