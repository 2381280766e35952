#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/plan/varied_inputs.hpp>

namespace gradcheck::detail {

std::vector<std::string> vary_constant_inputs(CasePoint& point) {
  std::vector<std::string> names;
  for (const int input : point.given_inputs) {
    const InputSlot& slot = point.signature.inputs[input];
    if (!slot.differentiable || !slot.domain.is_free() || slot.shape.size() == 0) continue;
    const std::vector<double> values = point.inputs[input].values();
    const double constant = values.front();
    const bool is_constant =
        values.size() > 1
            ? std::ranges::count(values, constant) == std::ssize(values)
            : (constant == 0 || constant == 1) && total_size(point.signature.inputs) > 1;
    if (!is_constant || !std::isfinite(constant)) continue;
    const Random random = point.random.stream("varied").stream(input);
    point.inputs[input] = tabulate(slot.dtype, slot.shape, [&](Index i) {
      const double share = (1 + 7 * random.uniform(i)) / 16;
      const double moved = round_to(slot.dtype, constant == 0 ? share : constant * (1 - share));
      return slot.domain.has_inside(moved) ? moved : constant;
    });
    names.push_back(slot.name);
  }
  return names;
}

}  // namespace gradcheck::detail
