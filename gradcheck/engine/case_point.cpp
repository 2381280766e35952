#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/case_point.hpp>

namespace gradcheck::detail {

Tensor CasePoint::draw_input(int input, Random source) const {
  const InputSlot& slot = signature.inputs.at(input);
  return slot.domain.generate(
      {slot.shape, slot.dtype, signature.input_shapes(), signature.attrs, source.stream(input)});
}

// Magnitudes stay away from zero, where they would hide the elements that they multiply.
std::vector<Tensor> CasePoint::draw_upstream(Random source) const {
  std::vector<Tensor> drawn;
  Index floats = 0;
  for (const Slot& output : signature.outputs) {
    if (!is_float(output.dtype)) {
      drawn.emplace_back(output.dtype, output.shape);
      continue;
    }
    const Random own = source.stream(floats++);
    drawn.push_back(tabulate(output.dtype, output.shape,
                             [&](Index i) { return own.sign(i) * (0.5 + own.uniform(i)); }));
  }
  return drawn;
}

CasePoint CasePoint::redrawn(std::uint64_t seed) const {
  CasePoint other{signature, Random(seed), inputs};
  other.upstream = draw_upstream(other.random.stream("upstream"));
  const Random moves = other.random.stream("moves");
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const InputSlot& slot = signature.inputs[input];
    if (std::ranges::count(given_inputs, input) == 0) {
      other.inputs[input] = draw_input(input, other.random.stream("inputs"));
    } else if (slot.differentiable && slot.domain.constraint() != Constraint::Simplex) {
      const std::vector<double> values = inputs[input].values();
      const double most = 16 * float_format(slot.dtype).unit_roundoff;
      other.inputs[input] = tabulate(slot.dtype, slot.shape, [&](Index i) {
        const double factor = 1 + most * (2 * moves.uniform(std::bit_cast<Index>(values[i])) - 1);
        const double moved = round_to(slot.dtype, factor * values[i]);
        return slot.domain.has_inside(moved) && std::isfinite(moved) ? moved : values[i];
      });
    }
  }
  return other;
}

}  // namespace gradcheck::detail
