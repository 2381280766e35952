#include <algorithm>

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
  check_pattern(
      softmax_with(each([](double g, Index row, Index) { return row % 2 == 0 ? 2 * g : 3 * g; })),
      "none");
  check_pattern(softmax_with(each([](double g, Index, Index) { return std::abs(g); })), "none");
}

TEST_CASE("one wrong element has no pattern, wherever it is") {
  for (const Index position : {Index{0}, Index{517}, kRows * kColumns - 1})
    check_pattern(softmax_with(off_by_rms(position, 2)), "none");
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
      CHECK(pattern_of(result) == "none");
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
      "none");
  check_pattern(
      softmax_with(each([](double g, Index row, Index) { return row == 16 ? g + 0.1 : g; })),
      "none");
}

TEST_CASE("unwritten elements, and NaN that was written") {
  const Op idle_tail = catalogue("softmax").with_backward(
      DType::F32, Device::cpu(),
      [](const BackwardCall& call) { std::fill_n(call.gradient<float>(0), 16 * kColumns, 0.F); });
  check_pattern(idle_tail, "never_written: never written from index 16 of axis 0", {DType::F32});
  check_pattern(softmax_with([](Values& gradient) { gradient[5] = NAN; }), "none");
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
  check_pattern(softmax_with([](Values& gradient) { std::ranges::reverse(gradient); }), "none");
}

TEST_CASE("a gradient that ignores the upstream one") {
  const Op square = Op("f").with_elementwise_reference([](auto x) { return x * x / 2; });
  check_pattern(with_plain_backward(square, [](const Lists& in, const Lists&) { return in; }),
                "ignores_upstream");
  check_pattern(with_plain_backward(square, [](const Lists&, const Lists& v) { return v; }),
                "none");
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
    CHECK(pattern_of(run(dtype, 0.5)) == "none");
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
                "none", {DType::F64, DType::F32});
}

TEST_CASE("the report shows the pattern") {
  const Result result = GradientTestCase(softmax_with(scaled_by(-1)), DType::F32, {{4, 9}}).run();
  CHECK_THAT(result, Fails("\n      pattern: the sign is flipped"));
  CHECK_THAT(to_json({result}), Mentions(R"("pattern": "sign_flipped")"));
}

}  // namespace
}  // namespace gradcheck::testing
