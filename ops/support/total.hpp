// A sum whose error does not grow with the number of terms.
#pragma once

#include <cmath>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::ops {

/// Keeps what each addition rounds away, as in Neumaier's summation.
class Total {
 public:
  GRADCHECK_HOST_DEVICE void add(double term) {
    const double sum = sum_ + term;
    lost_ += std::abs(sum_) < std::abs(term) ? (term - sum) + sum_ : (sum_ - sum) + term;
    sum_ = sum;
  }

  GRADCHECK_HOST_DEVICE double value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0;
  double lost_ = 0;
};

/// The sum of `term(k)` for k below `length`.
template <class Term>
GRADCHECK_HOST_DEVICE double total_of(Index length, const Term& term) {
  Total total;
  for (Index k = 0; k < length; ++k) total.add(term(k));
  return total.value();
}

}  // namespace gradcheck::ops
