// Whether a and b are both nonzero, broadcast.
#pragma once

#include "ops/support/predicate.hpp"

namespace gradcheck::ops {

struct LogicalAnd : Predicate<LogicalAnd, 2> {
  static Op declare(const Op& op) { return Predicate::declare(op, Domain::mask()); }

  template <class T>
  static bool definition(const T& a, const T& b) {
    return a != 0 && b != 0;
  }
};

}  // namespace gradcheck::ops
