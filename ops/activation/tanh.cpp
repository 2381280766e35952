// The hyperbolic tangent.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

struct Tanh {
  template <class T>
  static T value(const T& x) {
    return math::tanh(x);
  }

  template <class T>
  static T slope(T /*x*/, T y) {
    return 1 - y * y;
  }
};

}  // namespace

Op tanh_op() { return unary_op<Tanh>("tanh"); }

}  // namespace gradcheck::ops
