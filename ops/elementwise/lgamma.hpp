// The logarithm of the gamma function's magnitude.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Lgamma : Elementwise<Lgamma> {
  static Op declare(const Op& op) { return Elementwise::declare(op, Domain::positive()); }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::lgamma(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) {
    return x < 0 ? digamma(1 - x) - kPi * cos_pi(x) / sin_pi(x) : digamma(x);
  }

  static double curvature(double x) {
    return x < 0 ? kPi * kPi / (sin_pi(x) * sin_pi(x)) - trigamma(1 - x) : trigamma(x);
  }

 private:
  /// From this argument on, seven terms of the asymptotic series reach double's precision.
  static constexpr int kShift = 14;
  static constexpr int kTerms = 7;

  /// The Bernoulli number of index 2k.
  GRADCHECK_HOST_DEVICE static double bernoulli(int k) {
    const double numbers[kTerms]{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6};
    return numbers[k - 1];
  }

  /// As digamma(x) - digamma(root), term by term. Each term then has the factor x - root, and
  /// nothing cancels near the root.
  GRADCHECK_HOST_DEVICE static double digamma(double x) {
    const double root = 1.4616321449683622;
    const double distance = (x - root) - 9.549995429965697e-17;  // What `root` rounds away.
    const double a = 1 / (x + kShift);
    const double b = 1 / (root + kShift);
    double series = 0.5;
    double quotient = a + b;  // (a^2k - b^2k) / (a - b).
    double power = b * b;     // b^2k.
    for (int k = 1; k <= kTerms; ++k) {
      series += bernoulli(k) / (2 * k) * quotient;
      quotient = a * a * quotient + (a + b) * power;
      power *= b * b;
    }
    double sum = std::log1p(distance * b) + distance * a * b * series;
    for (int k = kShift - 1; k >= 0; --k) sum += distance / (root + k) / (x + k);
    return sum;
  }

  static double trigamma(double x) {
    const double a = 1 / (x + kShift);
    double series = 0;
    for (int k = kTerms; k > 0; --k) series = (series + bernoulli(k)) * a * a;
    double sum = a * (1 + a / 2 + series);
    for (int k = kShift - 1; k >= 0; --k) sum += 1 / (x + k) / (x + k);
    return sum;
  }
};

}  // namespace gradcheck::ops
