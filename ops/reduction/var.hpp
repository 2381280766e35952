// The variance over some axes: the squared deviations, divided by their number less `correction`.
// That of one element, or of none, is 0.
#pragma once

#include "ops/reduction/mean.hpp"

namespace gradcheck::ops {

struct Var : Reduction<Var> {
  static Op declare(const Op& op) {
    return Reduction::declare(op.with_attr("correction", 1), Domain::normal(), {{"correction", 0}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    const Index length = groups_of(in[0], attrs).length;
    if (length > 1 && attrs.integer("correction") >= length)
      reject_attr("a correction below " + std::to_string(length), attrs, "correction");
    return Reduction::shape_rule(in, attrs);
  }

  explicit Var(const Attrs& attrs) : correction(attrs.number("correction")) {}

  template <class T>
  T definition(std::span<const T> x) const {
    const T mean = Mean::definition(x);
    T squares = 0;
    for (const T& each : x) squares += (each - mean) * (each - mean);
    return squares / divisor(std::ssize(x));
  }

  GRADCHECK_HOST_DEVICE double divisor(Index length) const {
    return length > 1 ? length - correction : 1;
  }

  GRADCHECK_HOST_DEVICE double value(Values x) const {
    const double mean = Mean::value(x);
    return total_of(x.length, [&](Index k) { return (x[k] - mean) * (x[k] - mean); }) /
           divisor(x.length);
  }

  GRADCHECK_HOST_DEVICE void gradient(Values x, double upstream, Results dx) const {
    const double mean = Mean::value(x);
    for (Index k = 0; k < x.length; ++k) dx[k] = 2 * upstream / divisor(x.length) * (x[k] - mean);
  }

  double correction;
};

}  // namespace gradcheck::ops
