#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/slope_ranges.hpp>

namespace gradcheck::detail {
namespace {

// Nearby points lie one to two distances away, so this many cross every tie from any of them.
constexpr double kCrossingStep = 5;
// Slopes are taken over about 9 distances, and a smooth one may change by a few times that share.
constexpr double kBend = 32;

// Each of two outputs, such as a maximum and a minimum, may break a tie in its own way.
bool has_one_float_output(const Problem& problem) {
  return std::ranges::count_if(problem.outputs, is_float, &Slot::dtype) == 1;
}

}  // namespace

void SlopeRange::merge(const SlopeRange& other) {
  lowest += other.lowest;
  highest += other.highest;
  squared_noise += other.squared_noise;
  kink_width += other.kink_width;
  is_singular = is_singular || other.is_singular;
  is_incomplete = is_incomplete || other.is_incomplete;
}

double SlopeRange::nearest_to(double value) const {
  return std::isnan(value) ? (lowest + highest) / 2 : std::min(std::max(value, lowest), highest);
}

// The slopes at nearby points are off by the curvature times their distance.
Estimate SlopeRange::estimate() const {
  const double slack =
      4 * std::sqrt(squared_noise) + 0x1p-20 * (std::abs(lowest) + std::abs(highest));
  return {
      .value = lowest / 2 + highest / 2, .error = highest / 2 - lowest / 2 + slack, .kink = true};
}

double SlopeRange::distance_to(double value) const {
  if (!std::isfinite(value)) return HUGE_VAL;
  const Estimate middle = estimate();
  return std::max(0.0, std::abs(value - middle.value) - middle.error);
}

void SlopeRanges::Bounds::widen(const Sparse& slopes) {
  std::vector<Entry> wider;
  const auto add = [&](const Entry& entry, double slope) {
    wider.push_back(has_piece ? Entry{entry.output, std::min(entry.lowest, slope),
                                      std::max(entry.highest, slope)}
                              : Entry{entry.output, slope, slope});
  };
  auto next = entries.begin();
  for (const auto& [output, slope] : slopes) {
    while (next != entries.end() && next->output < output) add(*next++, 0);
    add(next != entries.end() && next->output == output ? *next++ : Entry{output}, slope);
  }
  while (next != entries.end()) add(*next++, 0);
  entries = std::move(wider);
  has_piece = true;
}

SlopeRanges::Bounds::Entry SlopeRanges::Bounds::of(Index output) const {
  const auto found = std::ranges::lower_bound(entries, output, {}, &Entry::output);
  return found != entries.end() && found->output == output ? *found : Entry{output};
}

double SlopeRanges::value_at(const Sparse& values, Index position) {
  const auto found = std::ranges::lower_bound(values, position, {}, &Sparse::value_type::first);
  return found != values.end() && found->first == position ? found->second : 0;
}

double SlopeRanges::short_step(const Noise& noise) {
  return std::clamp(std::ldexp(1.0, std::ilogb(noise.relative) + 12), 0x1p-32, 0x1p-12);
}

SlopeRanges::SlopeRanges(Oracle& oracle, const Displacement& direction, const Noise& noise)
    : oracle_(oracle),
      here_{{}, oracle.outputs().on_host()},
      upstream_(oracle.problem().upstream.on_host()),
      noise_(noise.per_output.on_host()),
      relative_noise_(noise.relative),
      short_step_(short_step(noise)),
      distance_(32 * short_step_),
      is_singular_(upstream_.size()),
      jumps_nearby_(upstream_.size()) {
  for (const Variable& input : oracle.problem().inputs)
    here_.inputs.push_back(input.values.on_host());
  for (const std::vector<double>& moves : direction) {
    Sparse& kept = direction_.emplace_back();
    for (Index i = 0; i < std::ssize(moves); ++i) {
      if (moves[i] != 0) kept.emplace_back(i, moves[i]);
    }
  }
  for (const double side : {1, -1}) {
    const std::optional<Sparse> near = slopes(here_, side * short_step_);
    const std::optional<Sparse> far = slopes(here_, side * 4 * short_step_);
    if (!near || !far) continue;
    add_piece(*near);
    mark_singular(*near, *far);
  }
  mark_unweighted_kinks();
  if (!short_.has_piece) {
    short_.widen({});
    is_singular_.assign(upstream_.size(), true);
  }
  long_ = one_sided_ = short_;
}

DeviceArray<double> SlopeRanges::outputs_at(const Evaluator::Point& point) const {
  const Problem& problem = oracle_.problem();
  Evaluator::Point placed = point;
  if (!problem.executor.device().is_cpu()) {
    for (DeviceArray<double>& values : placed) values = problem.executor.upload(values.download());
  }
  return Evaluator::in_double(placed, problem, oracle_.budget())->outputs().on_host();
}

std::optional<DeviceArray<double>> SlopeRanges::outputs_after(const Place& from,
                                                              double step) const {
  Evaluator::Point to = from.inputs;
  for (std::size_t input = 0; input < direction_.size(); ++input) {
    if (direction_[input].empty()) continue;
    Coordinates x = oracle_.problem().inputs[input].coordinates;
    x.values = from.inputs[input].data();
    const Executor& host = from.inputs[input].executor();
    to[input] = host.make(to[input].size());
    host.copy(to[input].data(), x.values, to[input].size());
    for (const auto& [i, length] : direction_[input]) {
      const double move = step * length;
      if (move != 0 && std::abs(move) >= x.room(i, move)) return std::nullopt;
      to[input].data()[i] += move;
    }
  }
  return outputs_at(to);
}

// The pieces of a sort that move only outputs with no upstream gradient all look flat, and may be
// far more than those that move the others.
void SlopeRanges::mark_unweighted_kinks() {
  const Problem& problem = oracle_.problem();
  if (!problem.has_unweighted_output()) return;
  const auto ahead = outputs_after(here_, short_step_);
  const auto behind = outputs_after(here_, -short_step_);
  if (!ahead || !behind) return;
  Index first = 0;
  for (const Slot& slot : problem.outputs) {
    for (Index j = first; j < first + slot.shape.size() && is_float(slot.dtype); ++j) {
      const double up = std::abs(ahead->data()[j] - here_.outputs.data()[j]);
      const double down = std::abs(behind->data()[j] - here_.outputs.data()[j]);
      const double rounding = 0x1p-44 * std::abs(here_.outputs.data()[j]);
      if (upstream_.data()[j] == 0 && std::min(up, down) == 0 && up + down > rounding)
        has_unweighted_kink_ = true;
    }
    first += slot.shape.size();
  }
}

std::optional<SlopeRanges::Sparse> SlopeRanges::slopes(const Place& from, double step) const {
  const std::optional<DeviceArray<double>> outputs = outputs_after(from, step);
  if (!outputs) return std::nullopt;
  const DeviceArray<double>& moved = *outputs;
  const double* const before = from.outputs.data();
  const double* const after = moved.data();
  Sparse slopes;
  for (Index j = 0; j < moved.size(); ++j) {
    if (after[j] == before[j] || upstream_.data()[j] == 0) continue;
    const double slope = upstream_.data()[j] * (after[j] - before[j]) / step;
    if (slope != 0) slopes.emplace_back(j, slope);
  }
  return slopes;
}

void SlopeRanges::mark_singular(const Sparse& near, const Sparse& far) {
  for (const auto& [j, slope] : near) {
    const double further = value_at(far, j);
    // A slope that grows with the step is only curvature, at a point where it is zero.
    const bool shrinks = std::abs(slope) > 1.25 * std::abs(further) && differ(slope, further, j);
    if (shrinks || !std::isfinite(slope)) is_singular_[j] = true;
  }
}

// A jump is a change that neither the output's size nor the steepest slope explains.
void SlopeRanges::mark_jumps_to(const double* nearby_outputs) {
  double steepest = 0;
  for (const Bounds::Entry& entry : short_.entries) {
    for (const double slope : {entry.lowest, entry.highest}) {
      if (std::isfinite(slope)) steepest = std::max(steepest, std::abs(slope));
    }
  }
  const double* const outputs = here_.outputs.data();
  for (Index j = 0; j < upstream_.size(); ++j) {
    const double change = std::abs(upstream_.data()[j] * (nearby_outputs[j] - outputs[j]));
    if (change > 0x1p14 * distance_ * std::max(steepest, noise_.data()[j] / relative_noise_))
      jumps_nearby_[j] = true;
  }
}

// A step that crosses into a piece shows only a part of its slope, which must not pass for all.
bool SlopeRanges::is_on_one_piece(const Place& from, const Sparse& found) const {
  const auto is_known = [&](const auto& entry) {
    const Bounds::Entry known = short_.of(entry.first);
    return !differ(entry.second, std::clamp(entry.second, known.lowest, known.highest),
                   entry.first);
  };
  if (std::ranges::all_of(found, is_known)) return true;
  const Sparse shorter = slopes(from, short_step_ / 2).value_or(found);
  return std::ranges::none_of(found, [&](const auto& entry) {
    return !is_known(entry) && differ(entry.second, value_at(shorter, entry.first), entry.first);
  });
}

void SlopeRanges::look_nearby() {
  Place place{nearby_point(oracle_.problem(), distance_, looks_), {}};
  for (DeviceArray<double>& values : place.inputs) values = values.on_host();
  place.outputs = outputs_at(place.inputs);
  if (distance_ < 0x1p-20) mark_jumps_to(place.outputs.data());
  if (const std::optional<Sparse> near = slopes(place, short_step_)) {
    if (is_on_one_piece(place, *near)) add_piece(*near);
    long_.widen(*near);
  }
  if (looks_++ >= kLongLooks) return;
  for (const double side : {1, -1}) {
    if (const std::optional<Sparse> far = slopes(place, side * kCrossingStep * distance_))
      long_.widen(*far);
  }
}

bool SlopeRanges::differ(double a, double b, Index output) const {
  return std::abs(a - b) >
         std::max(std::abs(a), std::abs(b)) / 64 + 8 * noise_.data()[output] / short_step_;
}

// Under the noise of f32, nearby points lie far enough off for curvature to change a slope.
bool SlopeRanges::differ_beyond_curvature(double a, double b, Index output) const {
  const double size = std::max({std::abs(a), std::abs(b), noise_.data()[output] / relative_noise_});
  return differ(a, b, output) && std::abs(a - b) > kBend * distance_ * size;
}

SlopeRange SlopeRanges::of_output(Index output) const {
  const auto [j, lowest, highest] = long_.of(output);
  const Bounds::Entry near = short_.of(j);
  const double noise = lowest == 0 && highest == 0 ? 0 : noise_.data()[j] / short_step_;
  const Bounds::Entry sides = one_sided_.of(j);
  const bool is_kink =
      differ(sides.lowest, sides.highest, j) || differ_beyond_curvature(lowest, highest, j);
  return {lowest,
          highest,
          noise * noise,
          is_kink ? highest - lowest : 0,
          is_singular_[j],
          jumps_nearby_[j] || differ_beyond_curvature(lowest, near.lowest, j) ||
              differ_beyond_curvature(highest, near.highest, j)};
}

void SlopeRanges::add_piece(const Sparse& slopes) {
  short_.widen(slopes);
  pieces_.push_back(slopes);
}

SlopeRange SlopeRanges::of_outputs(const std::vector<Index>& outputs) const {
  SlopeRange sum;
  for (const Index j : outputs) sum.merge(of_output(j));
  sum.is_incomplete = sum.is_incomplete || has_unweighted_kink_;
  if (sum.kink_width == 0 || sum.is_incomplete || !has_one_float_output(oracle_.problem()))
    return sum;
  SlopeRange single = sum;
  single.lowest = HUGE_VAL;
  single.highest = -HUGE_VAL;
  for (const Sparse& piece : pieces_) {
    double slope = 0;
    for (const Index j : outputs) {
      const double own = value_at(piece, j);
      if (own == 0) continue;
      if (slope != 0) return sum;
      slope = own;
    }
    single.lowest = std::min(single.lowest, slope);
    single.highest = std::max(single.highest, slope);
  }
  return single;
}

bool SlopeRanges::moves_only(std::vector<Index> outputs) const {
  std::ranges::sort(outputs);
  return std::ranges::includes(outputs, long_.entries, {}, {}, &Bounds::Entry::output);
}

SlopeRange SlopeRanges::total() const {
  SlopeRange sum{.is_singular = std::ranges::find(is_singular_, true) != is_singular_.end(),
                 .is_incomplete = has_unweighted_kink_ ||
                                  std::ranges::find(jumps_nearby_, true) != jumps_nearby_.end()};
  for (const Bounds::Entry& entry : long_.entries) sum.merge(of_output(entry.output));
  return sum;
}

}  // namespace gradcheck::detail
