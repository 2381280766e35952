// Estimates one directional derivative, and its error, choosing each step from the last. Private.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/engine/truth/estimate.hpp>

namespace gradcheck::detail {

/// The weighted outputs of one block, at one displaced point.
struct OutputChange {
  GRADCHECK_HOST_DEVICE void merge(const OutputChange& other) {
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

/// Takes runs of doubling steps, extrapolating as it goes. Starting from the shortest step that
/// noise allows keeps it clear of kinks, and of the false agreement that long steps can show.
class Extrapolation {
 public:
  static constexpr int kLongestRun = 5;

  struct Plan {
    double first_step = 0;
    double longest_step = 0;
    /// The estimate is good enough once its error is below either: the second times its size.
    double accepted_error = 0;
    double accepted_relative_error = 0;
    /// Noise that OutputChange does not count.
    double least_noise = 0;
    /// 0 for central differences, or the one side that may be stepped to.
    std::int8_t side = 0;
    std::int8_t least_rows = 1;
    /// If not 0, the estimate is from exactly this many rows, and its error means little.
    std::int8_t fixed_rows = 0;
    std::int8_t most_runs = 8;
  };

  explicit Extrapolation(const Plan& plan);

  /// Its plan has no step to take, as for a direction with no members.
  bool is_idle() const { return plan_.first_step == 0; }
  bool done() const { return step_ == 0; }
  /// The least work for a valid estimate is still to do.
  bool needs_row() const { return !done() && runs_ == 0 && rows_ < least_rows(); }
  /// Where to evaluate next: at step() on each side that it takes.
  double step() const { return step_; }
  bool takes_side(int side) const { return plan_.side == 0 || plan_.side == side; }

  void add_row(const OutputChange& ahead, const OutputChange& behind);

  const Estimate& estimate() const { return best_; }
  /// How many times too large the error is.
  double shortfall() const;

 private:
  int least_rows() const;
  double extrapolate(double slope, double gap);
  void consider(const Estimate& candidate);
  void start_next_run();

  Plan plan_;
  Estimate best_;
  double step_;
  /// The newest row of Richardson's table, for the slope and for the gap between its two sides.
  std::array<double, kLongestRun> slopes_{};
  std::array<double, kLongestRun> gaps_{};
  /// From the run's first row.
  Estimate run_;
  double run_noise_ = 0;
  double last_error_ = 0;
  /// From the run before.
  double previous_error_ = HUGE_VAL;
  double previous_gap_ = 0;
  double previous_terms_ = 0;
  std::int8_t rows_ = 0;
  std::int8_t runs_ = 0;
  std::int8_t best_run_ = 0;
  bool converging_ = false;
  bool rising_ = false;
};

}  // namespace gradcheck::detail
