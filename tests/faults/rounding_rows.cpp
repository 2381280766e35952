// Formulas that are right on paper, and that cancel, overflow or give NaN in floating point.
#include <algorithm>
#include <numbers>

#include "tests/faults/attention.hpp"
#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

using std::numbers::pi;

// exp(0 - logsumexp) overflows f32, and then meets the padding's zeros.
Row tile_padded_with_zero() {
  const auto scoring_minus_100 = [](const Op& op) {
    return op
        .with_domain("q", matrix_of([](double, Index, Index c) { return c == 0 ? -20.0 : 0.0; }))
        .with_domain("k", matrix_of([](double x, Index, Index c) { return c == 0 ? 10 : x; }));
  };
  return {.label = "tiled attention pads the last tile with a score of 0",
          .right = scoring_minus_100(flash_attention()),
          .faulty = scoring_minus_100(flash_attention(AttentionFault::PadsWithZero)),
          .at = {{{64, 4}, {64, 4}, {64, 4}}},
          .gives = {.faulty = {NAN}},
          .dtypes = {DType::F32, DType::F16, DType::BF16}};
}

Row masked_row_spreads_nan() {
  return {.label = "attention spreads a fully masked row's NaN to the others",
          .right = flash_attention(),
          .faulty = flash_attention(AttentionFault::KeepsMaskedRow),
          .at = {{{2, 2}, {2, 2}, {2, 2}}, {}, {1, -0.5, 0, 0}, {{"padding", 1}}},
          .gives = {.faulty = {NAN, NAN, NAN, NAN}, .input = 2}};
}

Row power_divides_by_x() {
  const Op op = unary([](auto x) { return x * x; }, [](double x) { return 2 * x; });
  return {.label = "a power's slope is computed as p y / x",
          .right = op,
          .faulty = with_slope(op, [](double x) { return 2 * (x * x) / x; }),
          .at = {{{1}}, {{0}}, {1}},
          .gives = {{NAN}, {0}}};
}

template <class T>
Values prefix_times_suffix(const Values& x, const Values& g) {
  Values dx(x.size());
  for (Index i = 0; i < std::ssize(x); ++i) {
    T prefix = 1, suffix = 1;
    for (Index k = 0; k < i; ++k) prefix *= static_cast<T>(x[k]);
    for (Index k = std::ssize(x) - 1; k > i; --k) suffix *= static_cast<T>(x[k]);
    dx[i] = g[0] * prefix * suffix;
  }
  return dx;
}

Row product_overflows() {
  const Op op = with_output_shape("prod", {}).with_reference([](auto in, auto out) {
    out[0][0] = 1;
    for (const auto& x : in[0]) out[0][0] *= x;
  });
  return {.label = "prod multiplies a prefix of 0 by a suffix that overflows",
          .right = with_gradient(op, prefix_times_suffix<double>),
          .faulty = with_gradient(op, prefix_times_suffix<float>),
          .at = {{{4}}, {{0, 0, 1e30, 1e30}}, {1}},
          .gives = {{NAN, NAN, 0, 0}, {0, 0, 0, 0}},
          .dtypes = {DType::F32, DType::BF16}};
}

/// A derivative of sin(pi x) / (pi x) from its Taylor series, which suits |x| up to about 2.
double sinc_derivative(int order, double x) {
  double sum = 0;
  double coefficient = 1;
  for (int power = 2; power <= 48; power += 2) {
    coefficient *= -pi * pi / (power * (power + 1));
    sum += coefficient * power * (order == 2 ? power - 1 : 1) * std::pow(x, power - order);
  }
  return sum;
}

Op sinc() {
  const auto function = []<class T>(T x) {
    const T angle = math::pi<T>() * x;
    return x == 0 ? T(1) : math::sin(angle) / angle;
  };
  return unary(function, [](double x) { return sinc_derivative(1, x); }, Domain::range(-2, 2));
}

Row sinc_cancels() {
  const auto quotient_rule = [](double wide) {
    const auto x = static_cast<float>(wide);
    const float angle = std::numbers::pi_v<float> * x;
    return (angle * std::cos(angle) - std::sin(angle)) / (angle * x);
  };
  return {.label = "sinc's slope cancels near 0",
          .right = sinc(),
          .faulty = with_slope(sinc(), quotient_rule),
          .at = {{{1}}, {{1e-4}}, {1}},
          .gives = {{-9.264e-4}, {-3.29e-4}},
          .dtypes = {DType::F32},
          .property = GradientProperty::RelativeAccuracy};
}

Row sigmoid_saturates() {
  const Op op = unary([](auto x) { return 1 / (1 + math::exp(-x)); },
                      [](double x) { return 1 / (2 + std::exp(x) + std::exp(-x)); });
  const auto from_output = [](const BackwardCall& call) {
    const double y = load(call.output(0))[0];
    store(Values{load(call.upstream(0))[0] * y * (1 - y)}, call.gradient(0));
  };
  return {.label = "sigmoid's y (1 - y) vanishes once y rounds to 1",
          .right = op,
          .faulty = op.with_backward(float_dtypes(), Device::cpu(), from_output),
          .at = {{{1}}, {{40}}, {1}},
          .gives = {{0}, {4.248e-18}},
          .dtypes = {DType::F64, DType::F32, DType::BF16},
          .property = GradientProperty::RelativeAccuracy};
}

Row square_overflows() {
  const Op op =
      unary([](auto x) { return math::asinh(x); }, [](double x) { return 1 / std::hypot(x, 1.0); });
  const auto by_squaring = [](double wide) {
    const auto x = static_cast<float>(wide);
    return 1 / std::sqrt(x * x + 1);
  };
  return {.label = "asinh squares an x that overflows",
          .right = op,
          .faulty = with_slope(op, by_squaring),
          .at = {{{1}}, {{1e20}}, {1}},
          .gives = {{0}, {1e-20}},
          .dtypes = {DType::F32, DType::BF16},
          .property = GradientProperty::RelativeAccuracy};
}

Row sum_runs_in_bf16() {
  return {.label = "a convolution's bias gradient is summed in bf16",
          .right = bias_summed_in(DType::F32),
          .faulty = bias_summed_in(DType::BF16),
          .at = {{{40, 40, 1}, {1}}, {}, {1}},
          .gives = {.faulty = {256}, .right = {1600}, .input = 1},
          .dtypes = {DType::BF16}};
}

Row select_hides_nan_at_first_order() {
  const auto with_curvature = [](const std::function<double(double)>& curvature) {
    return sinc().with_double_backward(
        float_dtypes(), Device::cpu(), [=](const DoubleBackwardCall& call) {
          const double x = load(call.input(0))[0];
          const double cotangent = load(call.cotangent(0))[0];
          store(Values{cotangent * load(call.upstream(0))[0] * curvature(x)}, call.gradient(0));
          store(Values{cotangent * sinc_derivative(1, x)}, call.upstream_gradient(0));
        });
  };
  // Differentiating a select multiplies the branch that was not taken by 0.
  const auto through_select = [](double x) {
    const double angle = pi * x;
    return (x == 0 ? 0 : 1) *
           ((2 - angle * angle) * std::sin(angle) - 2 * angle * std::cos(angle)) / (angle * x * x);
  };
  return {.label = "sinc's select hides 0 / 0 at first order only",
          .right = with_curvature([](double x) { return sinc_derivative(2, x); }),
          .faulty = with_curvature(through_select),
          .at = {{{1}}, {{0}}, {1}},
          .gives = {{NAN}, {-pi * pi / 3}},
          .property = GradientProperty::SecondOrder};
}

/// Each output's tangent is the mean of the tangents so far, weighted by exp(x).
Op logcumsumexp(bool shifts_by_whole_row) {
  const Op op = Op("logcumsumexp").with_input("x").with_reference([](auto in, auto out) {
    out[0][0] = in[0][0];
    for (Index i = 1; i < in[0].size(); ++i) {
      const auto before = out[0][i - 1];
      out[0][i] =
          math::max(before, in[0][i]) + math::log1p(math::exp(-math::abs(before - in[0][i])));
    }
  });
  const auto backward = [](const Values& x, const Values& g) {
    Values dx(x.size());
    for (Index i = 0; i < std::ssize(x); ++i) {
      const Values weights = softmax_of({x.begin(), x.begin() + i + 1});
      for (Index k = 0; k <= i; ++k) dx[k] += g[i] * weights[k];
    }
    return dx;
  };
  const auto jvp = [=](const JvpCall& call) {
    const Values x = load(call.input(0));
    const Values tangent = load(call.tangent(0));
    Values result(x.size());
    for (Index i = 0; i < std::ssize(x); ++i) {
      const double shift =
          *std::max_element(x.begin(), shifts_by_whole_row ? x.end() : x.begin() + i + 1);
      // Under the whole row's shift a total can underflow, which a small constant guards against.
      double total = shifts_by_whole_row ? 1e-13 : 0;
      for (Index k = 0; k <= i; ++k) total += std::exp(x[k] - shift);
      for (Index k = 0; k <= i; ++k) result[i] += tangent[k] * std::exp(x[k] - shift) / total;
    }
    store(result, call.output_tangent(0));
  };
  return with_gradient(op, backward).with_jvp(float_dtypes(), Device::cpu(), jvp);
}

Row shift_by_the_whole_row() {
  return {.label = "logcumsumexp's forward mode shifts by the whole row's maximum",
          .right = logcumsumexp(false),
          .faulty = logcumsumexp(true),
          .at = {{{2}}, {{0, 40}}},
          .gives = {{4.248e-5}, {1}},
          .property = GradientProperty::ForwardMode};
}

}  // namespace

std::vector<Row> rounding_rows() {
  return {tile_padded_with_zero(), masked_row_spreads_nan(), power_divides_by_x(),
          product_overflows(),     sinc_cancels(),           sigmoid_saturates(),
          square_overflows(),      sum_runs_in_bf16(),       select_hides_nan_at_first_order(),
          shift_by_the_whole_row()};
}

}  // namespace gradcheck::testing::faults
