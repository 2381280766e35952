#include <algorithm>
#include <cfloat>
#include <utility>

#include <gradcheck/engine/ladder.hpp>

namespace gradcheck::detail {
namespace {

using Row = std::array<double, Ladder::kLongestRun>;

// Adds the value at a doubled step to a row of `count` entries. Its error has the powers `first`,
// `first + stride`, ... of the step.
void extend(Row& row, int count, double value, int first, int stride) {
  for (int k = 0; k < count; ++k) {
    const double finer = std::exchange(row[k], value);
    value = finer + (finer - value) / static_cast<double>((1 << (first + k * stride)) - 1);
  }
  row[count] = value;
}

}  // namespace

bool Estimate::is_settled(double typical) const {
  return kink || error < std::max({std::abs(value), terms, typical}) / 4;
}

Ladder::Ladder(const Plan& plan) : plan_(plan), step_(plan.first_step) {}

int Ladder::least_rungs() const {
  if (plan_.fixed_rungs > 0) return plan_.fixed_rungs;
  return std::max<int>(plan_.least_rungs, plan_.side == 0 ? 1 : 2);
}

double Ladder::shortfall() const {
  const double size = std::max(best_.terms, std::abs(best_.value) / 2);
  return best_.error / std::max(plan_.accepted_error, plan_.accepted_relative_error * size);
}

// Gives the truncation error of the new entry, slopes_[rungs_ - 1].
double Ladder::extrapolate(double slope, double gap) {
  const double previous = rungs_ > 0 ? slopes_[rungs_ - 1] : slope;
  const int power = plan_.side == 0 ? 2 : 1;
  extend(slopes_, rungs_, slope, power, power);
  extend(gaps_, rungs_, gap, 1, 2);
  ++rungs_;
  // Half the gap bounds the error at a kink, and 1% more covers the curvature beside it. Four
  // times the last correction bounds it where a kink lies between the points.
  return 0.505 * std::abs(gaps_[rungs_ - 1]) + 4 * std::abs(slopes_[rungs_ - 1] - previous);
}

void Ladder::add_rung(const Change& ahead, const Change& behind) {
  const double slope = (ahead.sum - behind.sum) / (plan_.side == 0 ? 2 * step_ : step_);
  const double gap = plan_.side == 0 ? (ahead.sum + behind.sum) / step_ : 0;
  if (rungs_ == 0) {
    const double noise = std::sqrt(std::max(ahead.noise_squared, behind.noise_squared));
    const double terms = std::sqrt(std::max(ahead.sum_of_squares, behind.sum_of_squares)) / step_;
    run_ = {0, HUGE_VAL, terms, std::max(ahead.moved, behind.moved)};
    run_noise_ = (plan_.side == 0 ? 1 : 4) * (noise + plan_.least_noise) / step_ + 0x1p-52 * terms;
  }
  Estimate candidate = run_;
  candidate.error = extrapolate(slope, gap) + run_noise_;
  candidate.value = slopes_[rungs_ - 1];
  candidate.step = static_cast<float>(std::min<double>(step_, FLT_MAX));
  const bool finite = std::isfinite(candidate.error + candidate.value);

  // Across a kink the table converges too, to a wrong slope, but only after a rung that gains
  // nothing. One side's first rung has no error to gain on.
  converging_ = rungs_ == 1 || (converging_ && candidate.error < last_error_ / 2);
  last_error_ = plan_.side != 0 && rungs_ == 1 ? HUGE_VAL : candidate.error;

  bool climb = finite && rungs_ < least_rungs();
  if (finite && !climb) {
    climb = plan_.fixed_rungs == 0 && converging_ && candidate.error > 2 * run_noise_;
    if (candidate.error < run_.error) run_ = candidate;
    consider(candidate);
    if (shortfall() <= 1) {
      step_ = 0;
      return;
    }
  }
  if (climb && rungs_ < kLongestRun && 2 * step_ <= plan_.longest_step) {
    step_ *= 2;
  } else {
    start_next_run();
  }
}

void Ladder::consider(const Estimate& candidate) {
  const double distance = std::abs(candidate.value - best_.value);
  const bool agree = distance <= candidate.error + best_.error;
  // If they disagree, one error is understated. A shorter step is believed if it shows a clear
  // slope, or if the longer one was rough anyway.
  const bool is_shorter = !rising_ && runs_ > best_run_;
  const bool overrules = is_shorter && (std::abs(candidate.value) > 16 * candidate.error ||
                                        distance < 8 * best_.error);
  if (agree ? candidate.error < best_.error : overrules) {
    best_ = candidate;
    best_run_ = runs_;
  } else if (!agree) {
    best_.error = distance;
  }
}

void Ladder::start_next_run() {
  const double start = std::ldexp(step_, 1 - rungs_);
  const double gap = gaps_[rungs_ - 1];
  const double error = run_.error;
  // A kink, or a step far too long: either leaves an error that is a fair part of the slope.
  const bool is_rough =
      std::isinf(error) || error > std::max(0x1p-10 * run_.terms, 16 * run_noise_);
  if (runs_ > 0 && !rising_) {
    best_.kink = is_rough && std::abs(gap - previous_gap_) < std::abs(gap) / 8;
  }

  double next = 0;
  const bool got_worse = runs_ > 0 && error > 2 * previous_error_;
  if (rising_) {
    if (error < previous_error_ / 2) next = 16 * start;
  } else if (is_rough) {
    // Only while a kink would still stand clear of the noise at the shorter step.
    if (std::isinf(error) || error >= 0x1p11 * run_noise_) next = start / 64;
  } else if (!got_worse && error > 16 * run_noise_) {
    next = start / 8;
  } else if (runs_ == 0 || (runs_ == 1 && got_worse)) {
    rising_ = true;  // Noise is what limits the estimate.
    next = 8 * plan_.first_step;
  }

  previous_error_ = error;
  previous_gap_ = gap;
  rungs_ = 0;
  const bool fits = std::ldexp(next, std::max(least_rungs() - 1, 1)) <= plan_.longest_step;
  step_ = ++runs_ < plan_.most_runs && fits ? next : 0;
}

}  // namespace gradcheck::detail
