// Estimates one directional derivative, and its error, choosing each step from the last. Private.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

struct Estimate {
  /// The same estimate, along a direction that is `factor` times as long.
  Estimate scaled(double factor) const {
    return {
        value * factor, error * std::abs(factor), terms * std::abs(factor), term_count, kink, step};
  }
  /// The differences found a slope, or two at a kink. They do not at a jump or a pole.
  bool is_settled(double typical) const;
  /// The size of the terms, or 0 if they do not stand clear of the error.
  double clear_terms() const {
    // The squares of very small terms underflow.
    const double size = terms > 0 ? terms : std::abs(value);
    return kink || size > 4 * error ? size : 0;
  }

  double value = 0;
  /// A bound on the error of `value`. At a kink, half the gap between the one-sided slopes.
  double error = HUGE_VAL;
  /// The root of the sum of the squares of the terms that `value` is the sum of.
  double terms = 0;
  /// How many outputs moved.
  Index term_count = 0;
  /// The one-sided slopes kept their distance as the step shrank.
  bool kink = false;
  /// The longest step that went into `value`.
  float step = 0;
};

/// The weighted outputs of one block, at one displaced point.
struct Change {
  GRADCHECK_HOST_DEVICE void merge(const Change& other) {
    sum += other.sum;
    sum_of_squares += other.sum_of_squares;
    noise_squared += other.noise_squared;
    moved += other.moved;
  }

  double sum = 0;
  double sum_of_squares = 0;
  /// Over the outputs that moved.
  double noise_squared = 0;
  Index moved = 0;
};

/// Climbs runs of doubling steps, extrapolating as it goes. Starting from the shortest step that
/// noise allows keeps it clear of kinks, and of the false agreement that long steps can show.
class Ladder {
 public:
  static constexpr int kLongestRun = 5;

  struct Plan {
    double first_step = 0;
    double longest_step = 0;
    /// The estimate is good enough once its error is below either: the second times its size.
    double accepted_error = 0;
    double accepted_relative_error = 0;
    /// Noise that Change does not count.
    double least_noise = 0;
    /// 0 for central differences, or the one side that may be stepped to.
    std::int8_t side = 0;
    std::int8_t least_rungs = 1;
    /// If not 0, the estimate is from exactly this many rungs, and its error means little.
    std::int8_t fixed_rungs = 0;
    std::int8_t most_runs = 8;
  };

  explicit Ladder(const Plan& plan);

  /// Its plan has no step to take, as for a direction with no members.
  bool is_idle() const { return plan_.first_step == 0; }
  bool done() const { return step_ == 0; }
  /// The least work for a valid estimate is still to do.
  bool needs_rung() const { return !done() && runs_ == 0 && rungs_ < least_rungs(); }
  /// Where to evaluate next: at step() on each side that it takes.
  double step() const { return step_; }
  bool takes_side(int side) const { return plan_.side == 0 || plan_.side == side; }

  void add_rung(const Change& ahead, const Change& behind);

  const Estimate& estimate() const { return best_; }
  /// How many times too large the error is.
  double shortfall() const;

 private:
  int least_rungs() const;
  double extrapolate(double slope, double gap);
  void consider(const Estimate& candidate);
  void start_next_run();

  Plan plan_;
  Estimate best_;
  double step_;
  /// The newest row of Richardson's table, for the slope and for the gap between its two sides.
  std::array<double, kLongestRun> slopes_{};
  std::array<double, kLongestRun> gaps_{};
  /// From the run's first rung.
  Estimate run_;
  double run_noise_ = 0;
  double last_error_ = 0;
  /// From the run before.
  double previous_error_ = HUGE_VAL;
  double previous_gap_ = 0;
  std::int8_t rungs_ = 0;
  std::int8_t runs_ = 0;
  std::int8_t best_run_ = 0;
  bool converging_ = false;
  bool rising_ = false;
};

}  // namespace gradcheck::detail
