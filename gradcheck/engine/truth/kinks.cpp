#include <algorithm>
#include <iterator>
#include <map>
#include <optional>

#include <gradcheck/engine/truth/kinks.hpp>

namespace gradcheck::detail {
namespace {

// The range of the slope, from that of the change over a move of `length`.
SlopeRange per_unit(SlopeRange range, double length) {
  range.lowest /= length;
  range.highest /= length;
  if (length < 0) std::swap(range.lowest, range.highest);
  range.kink_width /= std::abs(length);
  range.squared_noise /= length * length;
  return range;
}

/// The values of the other differentiable inputs, sorted.
std::vector<double> other_values(const Subject& subject) {
  std::vector<double> values;
  for (const Variable& other : subject.oracle.problem().inputs) {
    if (&other == &subject.variable || !other.differentiable) continue;
    std::ranges::copy_if(other.values.download(), std::back_inserter(values),
                         [](double value) { return !std::isnan(value); });
  }
  std::ranges::sort(values);
  return values;
}

/// For claims that are each in another block, all of one colour.
void find_ranges(const Subject& subject, const HostCoordinates& x,
                 std::span<const TiedClaim> claims, const std::vector<std::size_t>& chosen,
                 std::vector<SlopeRange>& ranges) {
  Displacement displacement = no_displacement(subject);
  for (const std::size_t c : chosen) {
    for (const Index i : claims[c].elements) displacement[subject.input][i] = x.unit_move(i);
  }
  SlopeRanges slopes(subject.oracle, displacement, subject.survey.noise);
  // Tied with two other inputs, as in a clamp, an element may count in one order of the six.
  std::optional<std::vector<double>> others;
  const auto may_stir = [&](Index element) {
    if (slopes.looks() < SlopeRanges::kLongLooks) return true;
    if (!others) others = other_values(subject);
    return std::ranges::binary_search(*others, x.values[element]);
  };
  for (bool is_open = true; is_open;) {
    is_open = false;
    for (const std::size_t c : chosen) {
      const TiedClaim& claim = claims[c];
      const Index first = claim.elements[0];
      const SlopeRange range = ranges[c] = per_unit(
          slopes.of_outputs(subject.blocks.outputs_of(subject.blocks.block_of_element(first))),
          x.unit_move(first));
      if (is_open || range.distance_to(claim.kernel) <= claim.budget) continue;
      is_open = slopes.looks() == 0 || (claim.is_still && may_stir(first)) ||
                (range.is_kink(claim.budget) && std::isfinite(claim.kernel));
    }
    is_open = is_open && slopes.looks() < SlopeRanges::kMostLooks;
    if (is_open) slopes.look_nearby();
  }
  // Among ties, the moves that found the blocks may have met only pieces that keep to them.
  const Index block = subject.blocks.block_of_element(claims[chosen.front()].elements[0]);
  if (chosen.size() == 1 && subject.blocks.count() > 1 &&
      !slopes.moves_only(subject.blocks.outputs_of(block)))
    throw WrongBlocks{};
}

}  // namespace

Displacement no_displacement(const Subject& subject) {
  Displacement displacement(subject.oracle.problem().inputs.size());
  displacement[subject.input].resize(subject.variable.size());
  return displacement;
}

std::vector<SlopeRange> valid_ranges(const Subject& subject, std::span<const TiedClaim> claims) {
  std::vector<std::vector<std::size_t>> probes;
  std::map<Index, std::size_t> taken;
  const Blocks& blocks = subject.blocks;
  for (std::size_t c = 0; c < claims.size(); ++c) {
    const Index block = blocks.block_of_element(claims[c].elements[0]);
    const std::size_t p = taken[block]++ * blocks.colour_count() + blocks.colour_of(block);
    if (p >= probes.size()) probes.resize(p + 1);
    probes[p].push_back(c);
  }
  std::erase(probes, std::vector<std::size_t>());
  const HostCoordinates x(subject.variable);
  std::vector<SlopeRange> ranges(claims.size());
  for (const auto& probe : probes) find_ranges(subject, x, claims, probe, ranges);
  return ranges;
}

bool may_lie_on_kinks(const Subject& subject, std::span<const Index> elements) {
  const HostCoordinates x(subject.variable);
  const Random random = subject.random.stream("kinks");
  // Very unequal moves, so that elements which are tied with each other pass each other.
  Displacement displacement = no_displacement(subject);
  for (const Index i : elements)
    displacement[subject.input][i] = x.unit_move(i) * std::exp2(2 - 6 * random.uniform(i));
  SlopeRanges slopes(subject.oracle, displacement, subject.survey.noise);
  if (slopes.total().kink_width == 0) slopes.look_nearby();
  return slopes.total().kink_width > 0;
}

bool may_hide_tie(const Subject& subject, Index element, double size) {
  const HostCoordinates x(subject.variable);
  // Otherwise its steps are as long as any, and it is only the gradient that is small.
  if (256 * x.reach(element) > x.typical) return false;
  const DeviceArray<double> noise = subject.survey.noise.per_output.on_host();
  double least = HUGE_VAL;
  subject.blocks.visit_outputs(subject.blocks.block_of_element(element), [&](Index j) {
    if (noise.data()[j] > 0) least = std::min(least, noise.data()[j]);
  });
  const double step =
      SlopeRanges::short_step(subject.survey.noise) * std::abs(x.unit_move(element));
  if (std::isinf(least) || 64 * least / step < size) return false;
  return (subject.blocks.size() > 1 &&
          std::count(x.values, x.values + subject.variable.size(), x.values[element]) > 1) ||
         std::ranges::binary_search(other_values(subject), x.values[element]);
}

}  // namespace gradcheck::detail
