// a / b, broadcast.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

struct Div {
  template <class T>
  static T value(const T& a, const T& b) {
    return a / b;
  }

  template <class T>
  static std::array<T, 2> slopes(T a, T b) {
    return {1 / b, -(a / b) / b};
  }
};

}  // namespace

Op div_op() { return binary_op<Div>("div").with_domain("b", Domain::nonzero()); }

}  // namespace gradcheck::ops
