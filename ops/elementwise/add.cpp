// a + b, broadcast.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

struct Add {
  template <class T>
  static T value(const T& a, const T& b) {
    return a + b;
  }

  template <class T>
  static std::array<T, 2> slopes(T /*a*/, T /*b*/) {
    return {1, 1};
  }
};

}  // namespace

Op add_op() { return binary_op<Add>("add"); }

}  // namespace gradcheck::ops
