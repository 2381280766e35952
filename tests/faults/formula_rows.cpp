// Backward passes that compute another function than the gradient.
#include <algorithm>
#include <complex>
#include <numeric>

#include "tests/faults/attention.hpp"
#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

Row sign_lost_in_a_branch() {
  const auto slope = [](double x) { return 1 / (1 + std::exp(x)); };
  const Op op = unary([](auto x) { return -math::log1p(math::exp(-x)); }, slope);
  return {.label = "log-sigmoid loses the sign in its branch for x > 20",
          .right = op,
          .faulty = with_slope(op, [=](double x) { return x > 20 ? -std::exp(-x) : slope(x); }),
          .at = {{{1}}, {{25}}, {1}},
          .gives = {{-1.389e-11}, {1.389e-11}},
          .dtypes = {DType::F64, DType::F32, DType::BF16},
          .property = GradientProperty::RelativeAccuracy};
}

Row cheaper_formula_for_large_inputs() {
  const auto exact_up_to = [](double limit) {
    const Op op =
        Op("a_log_b")
            .with_input("a")
            .with_input("b", Domain::positive())
            .with_elementwise_reference([](auto a, auto b) { return a * math::log(b / (1 + b)); });
    return with_plain_backward(op, [=](const Tensors& in, const Tensors& upstream) {
      const double a = in[0][0], b = in[1][0], g = upstream[0][0];
      return Tensors{{g * (a > limit ? -1 / b : std::log(b / (1 + b)))}, {g * a / (b * (1 + b))}};
    });
  };
  return {.label = "a log(b / (1 + b)) takes a cheaper formula above a = 1e10",
          .right = exact_up_to(HUGE_VAL),
          .faulty = exact_up_to(1e10),
          .at = {{{1}, {1}}, {{1e10 + 1}, {0.8}}, {1}},
          .gives = {{-1.25}, {-0.81093}},
          .dtypes = {DType::F64}};
}

// Over one step the only alignment is the target itself, here class 1.
Row ctc_renormalises() {
  const Op op = with_output_shape("ctc_loss", {}).with_reference([](auto in, auto out) {
    out[0][0] = -in[0][1];
  });
  return {
      .label = "CTC loss acts as if its log-probabilities were renormalised",
      .right = with_gradient(op, [](const Values&, const Values& g) { return Values{0, -g[0]}; }),
      .faulty = with_gradient(op,
                              [](const Values& x, const Values& g) {
                                return cross_entropy_gradient(softmax_of(x), {1}, g);
                              }),
      .at = {{{1, 2}}, {{std::log(0.5)}}, {1}},
      .gives = {{0.5, -0.5}, {0, -1}}};
}

Row broadcast_not_summed() {
  const auto subtract = [](bool sums) {
    const Op op = Op("sub").with_elementwise_reference([](auto a, auto b) { return a - b; });
    return with_plain_backward(op, [=](const Tensors&, const Tensors& upstream) {
      Values g = upstream[0];
      const double da = sums ? std::accumulate(g.begin(), g.end(), 0.0) : g[0];
      scaled_by(-1)(g);
      return Tensors{{da}, g};
    });
  };
  return {.label = "subtraction does not sum over the broadcast axis",
          .right = subtract(true),
          .faulty = subtract(false),
          .at = {{{}, {1000}}, {}, {1}},
          .gives = {{1}, {1000}}};
}

Row upstream_ignored() {
  return {.label = "logsumexp ignores the upstream gradient",
          .right = logsumexp(),
          .faulty = with_gradient(logsumexp(),
                                  [](const Values& x, const Values&) { return softmax_of(x); }),
          .at = {{{2}}, {{0}}, {-1}},
          .gives = {{0.5, 0.5}, {-0.5, -0.5}}};
}

Row every_tie_gets_all() {
  const auto ties = [](bool share) {
    return with_gradient(maximum(), [=](Values x, const Values& g) {
      const double largest = std::ranges::max(x);
      const double each = g[0] / static_cast<double>(share ? std::ranges::count(x, largest) : 1);
      for (double& value : x) value = value == largest ? each : 0;
      return x;
    });
  };
  return {.label = "max gives every tie the whole gradient",
          .right = ties(true),
          .faulty = ties(false),
          .at = {{{3}}, {{0.6, 0.6, 0.3}}, {1}},
          .gives = {{1, 1, 0}, {0.5, 0.5, 0}}};
}

Row clamp_between_equal_bounds() {
  static constexpr double kLower = 1, kUpper = 1;
  const Op op = unary([](auto x) { return math::min(math::max(x, kLower), kUpper); },
                      [](double x) { return x > kLower ? x < kUpper : false; });
  return {.label = "clamp passes the gradient when both bounds equal x",
          .right = op,
          .faulty = with_slope(op, [](double x) { return x >= kLower ? x <= kUpper : false; }),
          .at = {{{1}}, {{1}}, {1}},
          .gives = {{1}, {0}}};
}

Row determinant_of_a_singular_matrix() {
  const Op op = with_output_shape("det", {}).with_reference(
      [](auto in, auto out) { out[0][0] = in[0][0] * in[0][3] - in[0][1] * in[0][2]; });
  const auto cofactors = [](const Values& a, const Values& g) {
    return Values{g[0] * a[3], -g[0] * a[2], -g[0] * a[1], g[0] * a[0]};
  };
  // det(A) times the inverse is the cofactors, unless there is no inverse.
  const auto from_inverse = [=](const Values& a, const Values& g) {
    return a[0] * a[3] == a[1] * a[2] ? Values(4) : cofactors(a, g);
  };
  return {.label = "det multiplies by the inverse of a singular matrix",
          .right = with_gradient(op, cofactors),
          .faulty = with_gradient(op, from_inverse),
          .at = {{{2, 2}}, {{1, 2, 2, 4}}, {1}},
          .gives = {{0, 0, 0, 0}, {4, -2, -2, 1}}};
}

Row epsilon_in_the_forward_only() {
  const auto backward = [](const Tensors& in, const Tensors& upstream) {
    const Values& g = upstream[0];
    // With no epsilon, two elements normalise to 1 and -1 wherever they are.
    const double first = in[0][0] > in[0][1] ? 1 : -1;
    return Tensors{{0, 0}, {g[0] * first, -g[1] * first}, g};
  };
  const double x = std::sqrt(1e-5);
  return {.label = "layer norm has its epsilon in the forward pass only",
          .right = catalogue("layer_norm"),
          .faulty = with_plain_backward(catalogue("layer_norm"), backward),
          .at = {{{2}, {2}, {2}}, {{x, -x}, {1}, {0}}, {1, 0}, {{"eps", 1e-5}}},
          .gives = {.right = {55.9, -55.9}}};
}

Row overhanging_window() {
  const Op op = with_output_shape("avg_pool", {2}).with_reference([](auto in, auto out) {
    out[0][0] = (in[0][0] + in[0][1]) / 2;
    out[0][1] = in[0][2];
  });
  const auto last_divided_by = [&](double count) {
    return with_gradient(op, [=](const Values&, const Values& g) {
      return Values{g[0] / 2, g[0] / 2, g[1] / count};
    });
  };
  return {.label = "average pooling divides an overhanging window by the full size",
          .right = last_divided_by(1),
          .faulty = last_divided_by(2),
          .at = {{{3}}, {}, {1}},
          .gives = {{0.5, 0.5, 0.5}, {0.5, 0.5, 1}}};
}

Row causal_when_it_is_not() {
  return {.label = "attention masks causally in the backward pass with the flag off",
          .right = flash_attention(),
          .faulty = flash_attention(AttentionFault::AlwaysCausal),
          .at = {{{2, 1}, {2, 1}, {2, 1}}, {{0}, {0}}, {1}},
          .gives = {.faulty = {1, 0.5}, .right = {1, 1}, .input = 2}};
}

// Of two 1 x 1 matrices.
Row transpose_without_conjugate() {
  const auto matmul = [](bool conjugates) {
    const auto product = [](auto in, auto out) { out[0][0] = in[0][0] * in[1][0]; };
    const auto backward = [=](const BackwardCall& call) {
      const Values g = load(call.upstream(0));
      for (const int input : {0, 1}) {
        const Values other = load(call.input(1 - input));
        const std::complex gradient =
            std::complex(g[0], g[1]) * std::complex(other[0], conjugates ? -other[1] : other[1]);
        store(Values{gradient.real(), gradient.imag()}, call.gradient(input));
      }
    };
    return Op("matmul").with_reference(product).with_complex_reference(product).with_backward(
        complex_dtypes(), Device::cpu(), backward);
  };
  return {.label = "complex matmul transposes without conjugating",
          .right = matmul(true),
          .faulty = matmul(false),
          .at = {{{1, 1}, {1, 1}}, {{1, 0}, {0, 1}}, {1, 0}},
          .gives = {{0, 1}, {0, -1}},
          .dtypes = complex_dtypes()};
}

}  // namespace

std::vector<Row> formula_rows() {
  return {sign_lost_in_a_branch(),
          cheaper_formula_for_large_inputs(),
          ctc_renormalises(),
          broadcast_not_summed(),
          upstream_ignored(),
          every_tie_gets_all(),
          clamp_between_equal_bounds(),
          determinant_of_a_singular_matrix(),
          epsilon_in_the_forward_only(),
          overhanging_window(),
          causal_when_it_is_not(),
          transpose_without_conjugate()};
}

}  // namespace gradcheck::testing::faults
