#include <algorithm>
#include <cmath>

#include <gradcheck/engine/slope_ranges.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// Nearby points lie one to two distances away, so this many cross every tie from any of them.
constexpr double kLongStep = 5;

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
double SlopeRange::distance_to(double value) const {
  if (!std::isfinite(value)) return HUGE_VAL;
  const double slack =
      4 * std::sqrt(squared_noise) + 0x1p-20 * (std::abs(lowest) + std::abs(highest));
  return std::max(0.0, std::abs(value - nearest_to(value)) - slack);
}

void SlopeRanges::Bounds::widen(const std::vector<double>& slopes) {
  if (lowest.empty()) lowest = highest = slopes;
  for (std::size_t j = 0; j < slopes.size(); ++j) {
    lowest[j] = std::min(lowest[j], slopes[j]);
    highest[j] = std::max(highest[j], slopes[j]);
  }
}

SlopeRanges::SlopeRanges(Oracle& oracle, Displacement direction, const Noise& noise)
    : oracle_(oracle),
      direction_(std::move(direction)),
      inputs_(oracle.host_point()),
      outputs_(oracle.outputs().download()),
      upstream_(oracle.problem().upstream.download()),
      noise_(noise.per_output.download()),
      relative_noise_(noise.relative),
      short_step_(std::clamp(std::ldexp(1.0, std::ilogb(noise.relative) + 12), 0x1p-32, 0x1p-12)),
      distance_(32 * short_step_),
      is_singular_(upstream_.size()),
      jumps_nearby_(upstream_.size()) {
  for (const double side : {1, -1}) {
    const std::vector<double> near = slopes(inputs_, outputs_, side * short_step_);
    const std::vector<double> far = slopes(inputs_, outputs_, side * 4 * short_step_);
    if (far.empty()) continue;
    add_piece(near);
    for (Index j = 0; j < std::ssize(far); ++j) {
      // A slope that grows with the step is only curvature, at a point where it is zero.
      const bool shrinks =
          std::abs(near[j]) > 1.25 * std::abs(far[j]) && differ(near[j], far[j], j);
      if (shrinks || !std::isfinite(near[j])) is_singular_[j] = true;
    }
  }
  if (short_.lowest.empty()) {
    short_.widen(std::vector<double>(upstream_.size()));
    is_singular_.assign(upstream_.size(), true);
  }
  long_ = short_;
}

std::vector<double> SlopeRanges::slopes(const HostPoint& from, const std::vector<double>& outputs,
                                        double step) const {
  HostPoint to = from;
  for (std::size_t input = 0; input < direction_.size(); ++input) {
    Coordinates x = oracle_.problem().inputs[input].coordinates;
    x.values = from[input].data();
    for (Index i = 0; i < std::ssize(direction_[input]); ++i) {
      const double move = step * direction_[input][i];
      if (move != 0 && std::abs(move) >= x.room(i, move)) return {};
      to[input][i] += move;
    }
  }
  std::vector<double> slopes = oracle_.outputs_at(to);
  for (std::size_t j = 0; j < slopes.size(); ++j) {
    slopes[j] = upstream_[j] == 0 || slopes[j] == outputs[j]
                    ? 0
                    : upstream_[j] * (slopes[j] - outputs[j]) / step;
  }
  return slopes;
}

// A jump is a change that neither the output's size nor the steepest slope explains.
void SlopeRanges::mark_jumps_to(const std::vector<double>& nearby_outputs) {
  const double steepest = std::max(quantile(short_.lowest, 1), quantile(short_.highest, 1));
  for (std::size_t j = 0; j < nearby_outputs.size(); ++j) {
    const double change = std::abs(upstream_[j] * (nearby_outputs[j] - outputs_[j]));
    if (change > 0x1p14 * distance_ * std::max(steepest, noise_[j] / relative_noise_))
      jumps_nearby_[j] = true;
  }
}

void SlopeRanges::look_nearby() {
  HostPoint point;
  for (const DeviceArray<double>& values : nearby_point(oracle_.problem(), distance_, looks_))
    point.push_back(values.download());
  const std::vector<double> outputs = oracle_.outputs_at(point);
  if (distance_ < 0x1p-20) mark_jumps_to(outputs);
  const std::vector<double> near = slopes(point, outputs, short_step_);
  add_piece(near);
  long_.widen(near);
  if (looks_++ >= kLongLooks) return;
  for (const double side : {1, -1})
    long_.widen(slopes(point, outputs, side * kLongStep * distance_));
}

bool SlopeRanges::differ(double a, double b, Index output) const {
  return std::abs(a - b) >
         std::max(std::abs(a), std::abs(b)) / 64 + 8 * noise_[output] / short_step_;
}

SlopeRange SlopeRanges::of_output(Index output) const {
  const double lowest = long_.lowest[output];
  const double highest = long_.highest[output];
  const double noise = lowest == 0 && highest == 0 ? 0 : noise_[output] / short_step_;
  return {lowest,
          highest,
          noise * noise,
          differ(lowest, highest, output) ? highest - lowest : 0,
          is_singular_[output],
          jumps_nearby_[output] || differ(lowest, short_.lowest[output], output) ||
              differ(highest, short_.highest[output], output)};
}

void SlopeRanges::add_piece(const std::vector<double>& slopes) {
  if (slopes.empty()) return;
  short_.widen(slopes);
  auto& piece = pieces_.emplace_back();
  for (Index j = 0; j < std::ssize(slopes); ++j) {
    if (slopes[j] != 0) piece.emplace_back(j, slopes[j]);
  }
}

SlopeRange SlopeRanges::of_outputs(const std::vector<Index>& outputs) const {
  SlopeRange sum;
  for (const Index j : outputs) sum.merge(of_output(j));
  if (sum.kink_width == 0 || sum.is_incomplete || !has_one_float_output(oracle_.problem()))
    return sum;
  SlopeRange single = sum;
  single.lowest = HUGE_VAL;
  single.highest = -HUGE_VAL;
  for (const auto& piece : pieces_) {
    double slope = 0;
    for (const Index j : outputs) {
      const auto found = std::ranges::lower_bound(piece, j, {}, &std::pair<Index, double>::first);
      if (found == piece.end() || found->first != j) continue;
      if (slope != 0) return sum;
      slope = found->second;
    }
    single.lowest = std::min(single.lowest, slope);
    single.highest = std::max(single.highest, slope);
  }
  return single;
}

SlopeRange SlopeRanges::total() const {
  SlopeRange sum;
  for (Index j = 0; j < std::ssize(upstream_); ++j) sum.merge(of_output(j));
  return sum;
}

}  // namespace gradcheck::detail
