#include <algorithm>

#include <fmt/format.h>

#include "tests/faults/variants.hpp"
#include "tests/faults/views.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Lists = std::vector<Values>;

constexpr Index kRows = 24;
constexpr Index kColumns = 40;

std::string pattern_of(const Result& result) {
  const std::optional<Diagnosis> diagnosis = only_fault(result).diagnosis;
  return diagnosis ? to_string(diagnosis->pattern) + ": " + diagnosis->description : "none";
}

// With every element measured, and by group probes. Each names one pattern, and so no other.
void check_pattern(const Op& op, const std::string& expected,
                   const std::vector<DType>& dtypes = {DType::F32, DType::BF16}) {
  for (const DType dtype : dtypes) {
    for (const Index groups : {kColumns, Index{4}}) {
      const Result result =
          GradientTestCase(op, dtype, {{kRows, kColumns}}).with_config({.groups = groups}).run();
      CAPTURE(groups, result);
      CHECK_THAT(pattern_of(result), Mentions(expected));
    }
  }
}

Op softmax_with(const Spoil& spoil) { return spoiled(catalogue("softmax"), 0, spoil); }

Spoil each(const std::function<double(double, Index, Index)>& change) {
  return [=](Values& gradient) {
    for (Index i = 0; i < std::ssize(gradient); ++i)
      gradient[i] = change(gradient[i], i / kColumns, i % kColumns);
  };
}

TEST_CASE("scaled, flipped and zero gradients") {
  check_pattern(softmax_with(scaled_by(2)), "scaled: scaled by 2");
  check_pattern(softmax_with(scaled_by(1.02)), "scaled: scaled by 1.0");
  check_pattern(softmax_with(scaled_by(-3)), "scaled: scaled by -3");
  check_pattern(softmax_with(scaled_by(-1)), "sign_flipped");
  check_pattern(softmax_with(scaled_by(0)), "all_zero");
  check_pattern(softmax_with(scaled_by(1.0 / kColumns)), "scaled by 0.025, which is 1/40");
  check_pattern(
      softmax_with(each([](double g, Index row, Index) { return row % 2 == 0 ? 2 * g : 3 * g; })),
      "slice_factor: each index of axis 0 is scaled by a factor of its own: 2 at 0, 3 at 1");
  check_pattern(softmax_with(each([](double g, Index, Index) { return g + 0.125; })),
                "offset: off by the constant 0.125");
}

TEST_CASE("one wrong element is named, wherever it is") {
  for (const Index position : {Index{0}, Index{517}, kRows * kColumns - 1}) {
    check_pattern(softmax_with(off_by_rms(position, 2)),
                  fmt::format(" at [{}, {}]", position / kColumns, position % kColumns));
  }
}

TEST_CASE("errors with no cause and no place get no diagnosis") {
  const auto noise = [](double g, Index row, Index column) {
    return g * (2 + Random(1).normal(row * kColumns + column));
  };
  const auto scattered = [](double g, Index row, Index column) {
    return Random(1).uniform(row * kColumns + column) < 0.2
               ? g * (3 + Random(2).normal(row * kColumns + column))
               : g;
  };
  // Not a softmax, where a right term of the element's own would be a finding.
  check_pattern(spoiled(catalogue("sin"), 0, each(noise)), "none");
  check_pattern(spoiled(catalogue("sin"), 0, each(scattered)), "none");
  check_pattern(softmax_with(each(noise)), "none");
}

TEST_CASE("a fault on a kink alone is no scaling of the other elements") {
  // A slope of 1 leaves them exact, and the others leave rounding errors.
  for (const double slope : {1.0, 0.1, 0.3, 0.7}) {
    const Op op = unary([=](auto x) { return slope * math::abs(x); },
                        [=](double x) { return slope * (x == 0 ? 3 : std::copysign(1.0, x)); });
    for (const DType dtype : float_dtypes()) {
      const Result result =
          GradientTestCase(op, dtype, {{3}}).with_input(0, Tensor(dtype, {3}, {-1, 0, 2})).run();
      CAPTURE(slope, result);
      CHECK_THAT(pattern_of(result), !Mentions("scaled"));
    }
  }
}

TEST_CASE("a fault that keeps to the end of an axis") {
  check_pattern(
      softmax_with(each([](double g, Index, Index column) { return column >= 32 ? g + 0.1 : g; })),
      "wrong_from_index: wrong only from index 32 of axis 1");
  check_pattern(
      softmax_with(each([](double g, Index row, Index) { return row >= 16 ? g + 0.1 : g; })),
      "from index 16 of axis 0");
  check_pattern(softmax_with(each([](double g, Index row, Index column) {
                  return row == 23 && column >= 30 ? g + 0.1 : g;
                })),
                "from element [23, 30] on");
  check_pattern(
      softmax_with(each([](double g, Index, Index column) { return column >= 32 ? NAN : g; })),
      "wrong_from_index: wrong only from index 32 of axis 1");
  check_pattern(
      softmax_with(each([](double g, Index, Index column) { return column < 8 ? g + 0.1 : g; })),
      "region: wrong only at indices 0 to 7 of axis 1: off by the constant 0.1");
  check_pattern(
      softmax_with(each([](double g, Index row, Index) { return row == 16 ? g + 0.1 : g; })),
      "region: wrong only at index 16 of axis 0");
}

TEST_CASE("a period, a corner, a diagonal and a range of values") {
  const auto zero_where = [](const std::function<bool(Index, Index)>& is_lost) {
    return spoiled(catalogue("sin"), 0, each([=](double g, Index row, Index column) {
                     return is_lost(row, column) ? 0 : g;
                   }));
  };
  check_pattern(zero_where([](Index, Index column) { return column % 8 == 7; }),
                "periodic: wrong only where the index of axis 1 modulo 8 is 7: zero");
  check_pattern(zero_where([](Index row, Index column) { return row >= 16 && column >= 32; }),
                "from index 32 of axis 1 and from index 16 of axis 0: zero");
  check_pattern(zero_where([](Index row, Index column) { return row == column; }),
                "on the diagonal");
  const auto sine = [](const std::function<double(double)>& slope) {
    return unary([](auto x) { return math::sin(x); }, slope);
  };
  check_pattern(sine([](double x) { return (x > 1 ? -1 : 1) * std::cos(x); }),
                "input_range: wrong only where x > 1: the sign is flipped");
  check_pattern(sine([](double x) { return std::abs(x) > 2 ? NAN : std::cos(x); }),
                "input_range: wrong only where |x| > 2");
  // It passes the budget at some size of x, and that is no place.
  check_pattern(sine([](double x) { return std::cos(x) + x * x / 16; }),
                "function_of_input: the slope is off by a function of x alone");
}

TEST_CASE("in a large gradient, the share of wrong elements is estimated and an edge is found") {
  const Op op = spoiled(catalogue("softmax"), 0, [](Values& gradient) {
    for (Index i = 0; i < std::ssize(gradient); ++i) gradient[i] *= i % 6000 >= 4500 ? 2 : 1;
  });
  const Result result =
      GradientTestCase(op, DType::F32, {{4, 6000}}).with_config({.groups = 4}).run();
  CHECK_THAT(result, Fails("about 25% of 24000 elements over budget"));
  CHECK(pattern_of(result) ==
        "wrong_from_index: wrong only from index 4500 of axis 1: scaled by 2");
}

TEST_CASE("unwritten elements, and NaN that was written") {
  const Op idle_tail = catalogue("softmax").with_backward(
      DType::F32, Device::cpu(),
      [](const BackwardCall& call) { std::fill_n(call.gradient<float>(0), 16 * kColumns, 0.F); });
  check_pattern(idle_tail, "never_written: never written from index 16 of axis 0", {DType::F32});
  check_pattern(softmax_with([](Values& gradient) { gradient[5] = NAN; }),
                "isolated: wrong only at [0, 5]");
}

TEST_CASE("a transposed gradient, either way") {
  for (const Index width : {kRows, kColumns}) {
    check_pattern(softmax_with([=](Values& gradient) {
                    const Values right = gradient;
                    for (Index i = 0; i < std::ssize(right); ++i)
                      gradient[i % width * (std::ssize(right) / width) + i / width] = right[i];
                  }),
                  "transposed");
  }
  check_pattern(softmax_with([](Values& gradient) { std::ranges::reverse(gradient); }),
                "terms come from the wrong place");
  check_pattern(softmax_with([](Values& gradient) {
                  std::ranges::rotate(gradient, gradient.end() - kColumns);
                }),
                "misplaced: the values are right, but shifted by +1 along axis 0");
}

TEST_CASE("a gradient that ignores the upstream one") {
  const Op square = Op("f").with_elementwise_reference([](auto x) { return x * x / 2; });
  check_pattern(with_plain_backward(square, [](const Lists& in, const Lists&) { return in; }),
                "ignores_upstream");
  check_pattern(with_plain_backward(square, [](const Lists&, const Lists& v) { return v; }),
                "wrong_factor: not multiplied by");
}

TEST_CASE("a scatter that assigns") {
  const Op op = catalogue("embedding").without_kernels();
  const auto run = [&](DType dtype, double kept) {
    const Op wrong = with_plain_backward(op, [=](const Lists& in, const Lists& v) {
      Values gradient(in[0].size());
      for (std::size_t i = 0; i < v[0].size(); ++i) {
        double& sum = gradient[static_cast<std::size_t>(in[1][i / 5]) * 5 + i % 5];
        sum = kept * sum + v[0][i];
      }
      return Lists{gradient};
    });
    return GradientTestCase(wrong, dtype, {{6, 5}, {20}}).run();
  };
  for (const DType dtype : float_dtypes()) {
    CHECK_THAT(pattern_of(run(dtype, 0)),
               Mentions("overwritten: overwritten where it should accumulate"));
    CHECK_THAT(pattern_of(run(dtype, 0.5)), !Mentions("overwritten"));
  }
}

TEST_CASE("a gradient that is right, but rounded to a narrower dtype") {
  const auto rounded_to = [](DType dtype) {
    return softmax_with(each([=](double g, Index, Index) { return round_to(dtype, g); }));
  };
  check_pattern(rounded_to(DType::F32), "narrower_dtype: right, but only as accurate as f32",
                {DType::F64});
  check_pattern(rounded_to(DType::F16), "as f16 or tf32", {DType::F64, DType::F32});
  check_pattern(rounded_to(DType::BF16), "as bf16", {DType::F64, DType::F32});
  check_pattern(softmax_with(each(
                    [](double g, Index, Index column) { return g * (1 + 1e-5 * (column + 1)); })),
                "slice_factor", {DType::F64, DType::F32});
}

TEST_CASE("small errors are called rounding only if they are rough") {
  const auto sine = [](const std::function<double(double)>& slope) {
    return unary([](auto x) { return math::sin(x); }, slope);
  };
  check_pattern(sine([](double x) { return std::cos(round_to(DType::BF16, x)); }), "lost_precision",
                {DType::F32});
  check_pattern(sine([](double x) { return std::cos(1.001 * x); }), "function_of_input",
                {DType::F32});
}

TEST_CASE("terms that a sum drops, doubles or takes from elsewhere") {
  const auto with_upstream = [](const std::function<double(const Values&, Index)>& read) {
    return faults::with_spoiled_upstream(catalogue("matmul"), 1, [=](Values& g) {
      const Values given = g;
      for (Index j = 0; j < std::ssize(g); ++j) g[j] = read(given, j);
    });
  };
  const auto pattern = [](const Op& op, DType dtype) {
    return pattern_of(GradientTestCase(op, dtype, {{70, 9}, {9, 8}}).run());
  };
  for (const DType dtype : {DType::F32, DType::BF16}) {
    CHECK(pattern(with_upstream([](const Values& g, Index j) { return j / 8 < 64 ? g[j] : 0; }),
                  dtype) ==
          "dropped_terms: a sum leaves out the terms of the upstream gradient at [64:70, :]");
    CHECK(pattern(
              with_upstream([](const Values& g, Index j) { return (j / 8 == 32 ? 2 : 1) * g[j]; }),
              dtype) ==
          "doubled_terms: a sum counts twice the terms of the upstream gradient at [32, :]");
    CHECK_THAT(pattern(with_upstream([](const Values& g, Index j) { return g[j % 8]; }), dtype),
               Mentions("misread_upstream: the upstream gradient is misread: the kernel takes "
                        "index 0 of axis 0"));
  }
}

TEST_CASE("a kernel whose two passes agree, and not with the reference") {
  const Op op = Op("f").with_elementwise_reference([](auto x) { return math::sin(x); });
  const auto run = [&](double in_forward, double in_backward) {
    const Op kernels =
        with_f64_forward(with_slope(op, [=](double x) { return in_backward * std::cos(x); }),
                         [=](double x) { return in_forward * std::sin(x); });
    return GradientTestCase(kernels, DType::F64, {{20}}).run().property("NumericalConsistency");
  };
  CHECK(run(1.5, 1.5).reason == "matches_own_forward");
  for (const auto& [in_forward, in_backward] : {std::pair{1.0, 1.5}, {1.5, 2.0}}) {
    CHECK(run(in_forward, in_backward).verdict == Verdict::Fail);
    CHECK(run(in_forward, in_backward).reason.empty());
  }
}

TEST_CASE("a race is not blamed on the layout that it first shows in") {
  const auto run = [](bool is_racy) {
    const auto calls = std::make_shared<int>();
    const Op op = Op("f").with_elementwise_reference([](auto x) { return x * x / 2; });
    const auto backward = [=](const BackwardCall& call) {
      const auto x = is_racy ? call.input(0) : faults::as_contiguous(call.input(0));
      Values gradient = faults::load(call.upstream(0));
      std::ranges::transform(gradient, faults::load(x), gradient.begin(), std::multiplies());
      if (is_racy && ++*calls % 3 == 0) gradient[0] = 0;
      faults::store(gradient, call.gradient(0));
    };
    return GradientTestCase(op.with_backward(DType::F64, Device::cpu(), backward)
                                .with_layouts({Layout::Transposed}),
                            DType::F64, {{4, 5}})
        .with_only_properties({GradientProperty::LayoutInvariance})
        .run();
  };
  CHECK_THAT(run(true), Fails("a race") && !Fails("transposed"));
  CHECK_THAT(run(false), Fails("transposed") && !Fails("a race"));
}

TEST_CASE("a report leads with the cause, shows the input, and has one line for what passed") {
  const Result result = GradientTestCase(softmax_with(scaled_by(-1)), DType::F32, {{4, 9}}).run();
  CHECK(to_string(result).starts_with(
      summary(result) +
      "\n  cause in the gradient of x: the sign is flipped\n  NumericalConsistency: fail\n"));
  CHECK_THAT(result, Fails("element            x         kernel"));
  CHECK_THAT(result, Fails("\n  passed: Finiteness, ShapeConsistency, "));
  CHECK_THAT(to_json({result}), Mentions(R"("pattern": "sign_flipped")"));
}

}  // namespace
}  // namespace gradcheck::testing
