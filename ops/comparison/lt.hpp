// a < b, broadcast.
#pragma once

#include "ops/support/predicate.hpp"

namespace gradcheck::ops {

struct Lt : Predicate<Lt, 2> {
  template <class T>
  static bool definition(const T& a, const T& b) {
    return a < b;
  }
};

}  // namespace gradcheck::ops
