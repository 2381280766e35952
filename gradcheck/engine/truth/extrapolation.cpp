#include <algorithm>
#include <cfloat>
#include <utility>

#include <gradcheck/engine/truth/extrapolation.hpp>

namespace gradcheck::detail {
namespace {

using Row = std::array<double, Extrapolation::kLongestRun>;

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

Extrapolation::Extrapolation(const Plan& plan) : plan_(plan), step_(plan.first_step) {}

int Extrapolation::least_rows() const {
  if (plan_.fixed_rows > 0) return plan_.fixed_rows;
  return std::max<int>(plan_.least_rows, plan_.side == 0 ? 1 : 2);
}

double Extrapolation::shortfall() const {
  const double size = std::max(best_.terms, std::abs(best_.value) / 2);
  return best_.error / std::max(plan_.accepted_error, plan_.accepted_relative_error * size);
}

// Gives the truncation error of the new entry, slopes_[rows_ - 1].
double Extrapolation::extrapolate(double slope, double gap) {
  const double previous = rows_ > 0 ? slopes_[rows_ - 1] : slope;
  const int power = plan_.side == 0 ? 2 : 1;
  extend(slopes_, rows_, slope, power, power);
  extend(gaps_, rows_, gap, 1, 2);
  ++rows_;
  // Half the gap bounds the error at a kink, and 1% more covers the curvature beside it. Four
  // times the last correction bounds it where a kink lies between the points.
  return 0.505 * std::abs(gaps_[rows_ - 1]) + 4 * std::abs(slopes_[rows_ - 1] - previous);
}

void Extrapolation::add_row(const OutputChange& ahead, const OutputChange& behind) {
  const double slope = (ahead.sum - behind.sum) / (plan_.side == 0 ? 2 * step_ : step_);
  const double gap = plan_.side == 0 ? (ahead.sum + behind.sum) / step_ : 0;
  const double terms = std::sqrt(std::max(ahead.sum_of_squares, behind.sum_of_squares)) / step_;
  if (rows_ == 0) {
    const double noise = std::sqrt(std::max(ahead.noise_squared, behind.noise_squared));
    run_ = {0, HUGE_VAL, terms, std::max(ahead.moved, behind.moved)};
    run_noise_ = (plan_.side == 0 ? 1 : 4) * (noise + plan_.least_noise) / step_ + 0x1p-52 * terms;
  }
  Estimate candidate = run_;
  candidate.error = extrapolate(slope, gap) + run_noise_;
  // Outputs that move no further at twice the step have saturated, as a norm's do past its eps. The
  // slopes may agree there, and say nothing of the one at the point.
  if (terms < run_.terms / 1.5 && run_.terms > 16 * run_noise_ && rows_ == 2)
    candidate.error = std::max(candidate.error, run_.terms);
  candidate.value = slopes_[rows_ - 1];
  candidate.step = static_cast<float>(std::min<double>(step_, FLT_MAX));
  const bool finite = std::isfinite(candidate.error + candidate.value);

  // Across a kink the table converges too, to a wrong slope, but only after a row that gains
  // nothing. One side's first row has no error to gain on.
  converging_ = rows_ == 1 || (converging_ && candidate.error < last_error_ / 2);
  last_error_ = plan_.side != 0 && rows_ == 1 ? HUGE_VAL : candidate.error;

  bool goes_on = finite && rows_ < least_rows();
  if (finite && !goes_on) {
    goes_on = plan_.fixed_rows == 0 && converging_ && candidate.error > 2 * run_noise_;
    if (candidate.error < run_.error) run_ = candidate;
    consider(candidate);
    if (shortfall() <= 1) {
      step_ = 0;
      return;
    }
  }
  if (goes_on && rows_ < kLongestRun && 2 * step_ <= plan_.longest_step) {
    step_ *= 2;
  } else {
    start_next_run();
  }
}

void Extrapolation::consider(const Estimate& candidate) {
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

void Extrapolation::start_next_run() {
  const double start = std::ldexp(step_, 1 - rows_);
  const double gap = gaps_[rows_ - 1];
  const double error = run_.error;
  // A kink, or a step far too long: either leaves an error that is a fair part of the slope.
  const bool is_rough =
      std::isinf(error) || error > std::max(0x1p-10 * run_.terms, 16 * run_noise_);
  if (runs_ > 0 && !rising_) {
    best_.kink = is_rough && std::abs(gap - previous_gap_) < std::abs(gap) / 8;
    // Terms that grow as the step shrinks were averaged over many pieces, as in a long sort.
    if (is_rough && !best_.kink && run_.terms > 4 * previous_terms_) best_.error = HUGE_VAL;
  }

  double next = 0;
  const bool got_worse = runs_ > 0 && error > 2 * previous_error_;
  if (rising_) {
    if (error < previous_error_ / 2) next = 16 * start;
  } else if (is_rough) {
    // Only so much shorter that a kink would still stand clear of the noise.
    for (const double factor : {8, 64}) {
      if (std::isinf(error) || error >= 32 * factor * run_noise_) next = start / factor;
    }
  } else if (!got_worse && error > 16 * run_noise_) {
    next = start / 8;
  } else if (runs_ == 0 || (runs_ == 1 && got_worse)) {
    rising_ = true;  // Noise is what limits the estimate.
    next = 8 * plan_.first_step;
  }

  previous_error_ = error;
  previous_gap_ = gap;
  previous_terms_ = run_.terms;
  rows_ = 0;
  const bool fits = std::ldexp(next, std::max(least_rows() - 1, 1)) <= plan_.longest_step;
  step_ = ++runs_ < plan_.most_runs && fits ? next : 0;
}

}  // namespace gradcheck::detail
