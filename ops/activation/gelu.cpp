// x times the normal distribution function: the exact GELU, not its tanh approximation.
#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {
namespace {

template <class T>
T normal_cdf(const T& x) {
  static const T root_half = math::sqrt(T(0.5));
  return math::erfc(-x * root_half) / 2;
}

struct Gelu {
  template <class T>
  static T value(const T& x) {
    return x * normal_cdf(x);
  }

  template <class T>
  static T slope(T x, T /*y*/) {
    return normal_cdf(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * math::pi<T>());
  }
};

}  // namespace

Op gelu_op() { return unary_op<Gelu>("gelu"); }

}  // namespace gradcheck::ops
