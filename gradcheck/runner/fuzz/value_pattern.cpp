#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/runner/fuzz/value_pattern.hpp>

namespace gradcheck::detail {
namespace {

using Kind = ValuePattern::Kind;

// What frameworks add to a score that is masked out. f16 holds it.
constexpr double kMask = -1e4;

// A factor for values of up to about 4. Half of them are moderate, where functions saturate.
double drawn_magnitude(double largest, Random random) {
  const Index most = std::max(2, std::ilogb(largest) - 2);
  const Index range = random.below(2, 0) == 0 ? std::min<Index>(8, most) : most;
  return std::ldexp(1.0, static_cast<int>(2 + random.below(range - 1, 1)));
}

std::vector<double> special_values(const Domain& domain, const Attrs& attrs) {
  std::vector<double> values = domain.special_values();
  values.insert(values.end(), {0, 1, -1, 2, 0.5});
  for (const auto& attr : attrs) {
    if (const double* const number = std::get_if<double>(&attr.second.variant()))
      values.push_back(*number);
  }
  return values;
}

// Those of e4m3, e2m1 and int8, and any that the attributes give.
std::vector<double> clipping_limits(const Attrs& attrs) {
  std::vector<double> limits;
  for (const auto& attr : attrs) {
    if (const Index* const number = std::get_if<Index>(&attr.second.variant()))
      limits.push_back(static_cast<double>(*number));
  }
  return limits.empty() ? std::vector<double>{448, -448, 6, -6, 127, -128} : limits;
}

}  // namespace

// f64 gets the range of f32, so that a reference in double has room for its squares.
double largest_drawn(const Domain& domain, DType dtype, double magnitude) {
  for (const double bound : {domain.lower(), domain.upper()}) {
    if (std::isfinite(bound)) magnitude = std::max(magnitude, std::abs(bound));
  }
  return std::min({magnitude, 0x1p126, 2 * float_format(dtype).largest});
}

ValuePattern ValuePattern::draw_for_input(const InputSlot& input, double largest, Random random) {
  if (!input.domain.is_free()) return {};
  if (input.dtype == DType::Bool)
    return {random.below(2, 0) == 0 ? Kind::Masked : Kind::Constant,
            static_cast<double>(random.below(2, 1))};
  if (!is_float(input.dtype)) return {random.below(2, 0) == 0 ? Kind::Ties : Kind::Last};
  const double magnitude = drawn_magnitude(largest_drawn(input.domain, input.dtype, largest),
                                           random.stream("magnitude"));
  const std::array<ValuePattern, 12> patterns{
      {{Kind::Constant, random.sign(1) * std::array{0.0, 1.0, magnitude}[random.below(3, 2)] + 0.0},
       {Kind::Ties},
       {Kind::Ties},
       {Kind::Zeros},
       {Kind::Special},
       {Kind::Special},
       {Kind::Offset, random.sign(1) * std::ldexp(1.0, static_cast<int>(3 + random.below(10, 2)))},
       {Kind::Scaled, magnitude},
       {Kind::Scaled, magnitude},
       {Kind::Scaled, 1 / magnitude},
       {Kind::Mixed, magnitude},
       {Kind::Masked, kMask}}};
  return patterns[random.below(patterns.size(), 0)];
}

ValuePattern ValuePattern::draw_for_upstream(Random random) {
  constexpr std::array<ValuePattern, 4> kPatterns{
      {{Kind::Constant, 1}, {Kind::Zeros}, {Kind::OneHot}, {Kind::Masked, 0}}};
  return kPatterns[random.below(kPatterns.size(), 0)];
}

ValuePattern ValuePattern::draw_for_quantiser(Random random) {
  constexpr std::array<ValuePattern, 6> kPatterns{{{Kind::ZeroBlock, 16},
                                                   {Kind::ZeroBlock, 32},
                                                   {Kind::Outlier, 16},
                                                   {Kind::Outlier, 256},
                                                   {Kind::AtLimit, 0.5},
                                                   {Kind::AtLimit, 0.25}}};
  return kPatterns[random.below(kPatterns.size(), 0)];
}

Tensor ValuePattern::applied_to(const Tensor& usual, const Domain& domain,
                                const Signature& signature, Random random) const {
  if (is_usual() || usual.size() == 0) return usual;
  const DType dtype = usual.dtype();
  const std::vector<double> values = usual.values();
  const std::vector<double> special = special_values(domain, signature.attrs);
  const Index size = usual.size();
  const Index width = usual.shape().rank() == 0 ? 1 : usual.shape()[-1];
  const Index few = std::min(size, 1 + random.below(3, -1));
  // It keeps one element, since an upstream gradient of zeros would hide every fault.
  const Index kept = random.below(size, -2);
  const std::optional<Index> extent = domain.indexed_extent(signature.input_shapes());
  const Random rows = random.stream("rows");
  const std::vector<double> limits = clipping_limits(signature.attrs);
  // One in three of the blocks of a row or a column.
  const auto is_in_chosen_block = [&](Index line, Index place, Index length) {
    return rows.stream(line).below(3, place / length) == 0;
  };

  const auto changed = [&](Index i) -> double {
    const double x = values[i];
    switch (kind) {
      case Kind::Usual:
        return x;
      case Kind::Constant:
        return number;
      case Kind::Ties:
        return std::round(2 * values[random.below(few, i)]) / 2 + 0.0;
      case Kind::Zeros:
        return i != kept && random.below(2, i) == 0 ? 0 : x;
      case Kind::Special:
        return special[random.below(std::ssize(special), i)];
      case Kind::Offset:
        return x + number;
      case Kind::Scaled:
        return x * number;
      case Kind::Mixed:
        return std::array{0.0, x, x * number, x * number, x / number}[random.below(5, i)];
      case Kind::Masked: {
        const Index start = rows.below(3, i / width) == 0 ? 0 : rows.below(width + 1, ~(i / width));
        return i % width < start || (number == 0 && i == kept && is_float(dtype)) ? x : number;
      }
      case Kind::OneHot:
        return i == kept ? x : 0;
      case Kind::Last:
        return extent ? static_cast<double>(*extent - 1 - random.below(std::min(*extent, few), i))
                      : x;
      case Kind::ZeroBlock: {
        const auto length = static_cast<Index>(number);
        const bool is_zero = few == 1 ? is_in_chosen_block(i % width, i / width, length)
                                      : is_in_chosen_block(i / width, i % width, length);
        return is_zero && i != kept ? 0 : x;
      }
      case Kind::Outlier:
        return is_in_chosen_block(i / width, i % width, 32) && i % width % 32 == kept % width % 32
                   ? x * number
                   : x;
      case Kind::AtLimit:
        if (domain.lower() >= 0) return 1;
        return random.below(2, i) == 0 ? x
                                       : limits[rows.below(std::ssize(limits), i)] +
                                             number * static_cast<double>(rows.below(7, ~i) - 3);
    }
    return x;
  };
  return tabulate(dtype, usual.shape(), [&](Index i) {
    if (!is_float(dtype)) return changed(i);
    const double value = round_to(dtype, changed(i));
    const bool is_declared = std::ranges::count(domain.special_values(), value) > 0;
    return is_declared || domain.has_inside(value) ? value : values[i];
  });
}

}  // namespace gradcheck::detail
