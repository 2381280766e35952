// Whether x is zero.
#pragma once

#include "ops/support/predicate.hpp"

namespace gradcheck::ops {

struct LogicalNot : Predicate<LogicalNot, 1> {
  static Op declare(const Op& op) { return Predicate::declare(op, Domain::mask()); }

  template <class T>
  static bool definition(const T& x) {
    return x == 0;
  }
};

}  // namespace gradcheck::ops
