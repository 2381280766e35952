// a * b, broadcast.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

struct Mul {
  template <class T>
  static T value(const T& a, const T& b) {
    return a * b;
  }

  template <class T>
  static std::array<T, 2> slopes(T a, T b) {
    return {b, a};
  }
};

}  // namespace

Op mul_op() { return binary_op<Mul>("mul"); }

}  // namespace gradcheck::ops
