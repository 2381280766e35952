// max(x, 0), with slope 0 at 0.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

struct Relu {
  template <class T>
  static T value(const T& x) {
    return x < 0 ? T(0) : x;
  }

  template <class T>
  static T slope(T x, T /*y*/) {
    return x > 0 ? 1 : 0;
  }
};

}  // namespace

Op relu_op() { return unary_op<Relu>("relu"); }

}  // namespace gradcheck::ops
