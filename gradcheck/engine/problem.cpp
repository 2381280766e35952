#include <algorithm>
#include <cmath>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/problem.hpp>

namespace gradcheck::detail {

Variable::Variable(const InputSlot& slot, const Tensor& tensor)
    : name(slot.name),
      shape(slot.shape),
      values(tensor.values()),
      differentiable(slot.differentiable),
      lower(slot.domain.lower()),
      upper(slot.domain.upper()) {
  // Masked scores are huge finite numbers as often as infinite ones, and may be the majority.
  constexpr double kMaskRatio = 0x1p16;
  std::vector<double> unmasked = values;
  std::erase(unmasked, 0.0);
  const double small = quantile(unmasked, 0.1);
  const double mask = kMaskRatio * std::max(small, 1.0);
  std::erase_if(unmasked, [&](double value) { return value < -mask; });
  typical = std::min(root_mean_square(unmasked), 16 * median_of_nonzero(unmasked));
  if (typical == 0) typical = 1;
  least_reach = small > 0 ? std::min(typical, 16 * small) : typical;
}

double Variable::room(Index element, double side) const {
  const double value = values[element];
  // Given values may lie outside the bounds, which then do not describe the op.
  if (!(value >= lower && value <= upper) || std::isinf(value)) return HUGE_VAL;
  return side > 0 ? upper - value : value - lower;
}

double Variable::reach(Index element) const {
  return std::isfinite(values[element]) ? std::max(std::abs(values[element]), least_reach)
                                        : typical;
}

double Variable::inward(Index element, double side) const {
  const double ahead = room(element, side);
  return ahead < reach(element) / 16 && ahead < room(element, -side) ? -side : side;
}

Problem::Problem(const Signature& signature, PreciseForward forward,
                 const std::vector<Tensor>& inputs, const std::vector<Tensor>& upstream,
                 Random random)
    : outputs(signature.outputs), forward(std::move(forward)), random(random) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    this->inputs.emplace_back(signature.inputs[i], inputs[i]);
  }
  for (const Tensor& tensor : upstream) {
    const std::vector<double> values = tensor.values();
    this->upstream.insert(this->upstream.end(), values.begin(), values.end());
  }
}

Index Problem::size() const {
  Index size = std::ssize(upstream);
  for (const Variable& input : inputs) size += input.size();
  return size;
}

std::string Problem::name_output(Index position) const {
  auto output = outputs.begin();
  for (; position >= output->shape.size(); ++output) position -= output->shape.size();
  return fmt::format("{}[{}]", output->name, join(output->shape.coordinates(position), ", "));
}

}  // namespace gradcheck::detail
