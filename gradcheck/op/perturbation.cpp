#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/format.hpp>
#include <gradcheck/op/perturbation.hpp>

namespace gradcheck::detail {

Tensor Perturbation::moved(const Tensor& rounded, const Tensor* unrounded, Index count) const {
  const DType dtype = rounded.dtype();
  const FloatFormat format = float_format(dtype);
  *coarsest_unit = std::max(*coarsest_unit, format.unit_roundoff);
  const Random own = random.stream(count);
  const double steps = format_of(dtype).is_narrow() ? narrow_steps : wide_steps;
  if (steps == 0) return rounded;
  const std::vector<double> values = rounded.values();
  const std::vector<double> exact =
      unrounded != nullptr ? unrounded->values() : std::vector<double>();
  return tabulate(dtype, rounded.shape(), [&](Index i) {
    const double truth = exact.empty() ? values[i] : exact[i];
    if (truth == 0 || !std::isfinite(values[i]) || (!exact.empty() && truth == values[i]))
      return values[i];
    const double sign = own.sign(exact.empty() ? i : std::bit_cast<Index>(exact[i]));
    const double moved = values[i] + sign * steps * spacing_in(format, values[i]);
    // Rounding changes no sign, and a subnormal value may be a single step from zero.
    return moved / truth > 0 && std::abs(moved) <= format.largest ? moved : values[i];
  });
}

}  // namespace gradcheck::detail
