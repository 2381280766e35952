#include <algorithm>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Tensor vector_of(const std::vector<double>& values, DType dtype = DType::F64) {
  return {dtype, {std::ssize(values)}, values};
}

bool is_close(double actual, double expected, const Tolerance& tolerance = {}) {
  return compare(vector_of({actual}), vector_of({expected}), tolerance).passed();
}

TEST_CASE("close is within atol plus rtol times the expected value") {
  const Tolerance both{.rtol = 1e-4, .atol = 1e-5};
  CHECK(is_close(0.9e-5, 0, both));
  CHECK_FALSE(is_close(1.1e-5, 0, both));
  CHECK(is_close(1000.1, 1000, both));
  CHECK_FALSE(is_close(1000.11, 1000, both));
  CHECK(is_close(1, 2, {.rtol = 0.5, .atol = 0}));
  CHECK_FALSE(is_close(2, 1, {.rtol = 0.5, .atol = 0}));
  CHECK(is_close(-0.0, 0.0, {.rtol = 0, .atol = 0}));
  CHECK_FALSE(is_close(1e308, -1e308, {.rtol = 1.9}));
  CHECK_ERROR(is_close(1, 1, {.rtol = -1}), "tolerance of 0 or more, got -1");
  CHECK_ERROR(is_close(1, 1, {.atol = NAN}), "got nan");
}

TEST_CASE("a NaN is close to nothing unless asked, and infinities must match") {
  CHECK_FALSE(is_close(NAN, NAN));
  CHECK(is_close(NAN, -NAN, {.equal_nan = true}));
  CHECK_FALSE(is_close(NAN, 1, {.equal_nan = true}));
  CHECK_FALSE(is_close(1, NAN, {.equal_nan = true}));
  CHECK(is_close(HUGE_VAL, HUGE_VAL));
  CHECK_FALSE(is_close(HUGE_VAL, -HUGE_VAL));
  CHECK_FALSE(is_close(1e308, HUGE_VAL, {.rtol = 1}));
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    const Tensor same = vector_of({1, NAN, HUGE_VAL}, dtype);
    CHECK(compare(same, same).count == 1);
  }
}

TEST_CASE("integers compare exactly, and print in full") {
  const std::int64_t large = (std::int64_t{1} << 62) + 1;
  const std::int64_t other = large - 1;
  const Comparison comparison = compare({&large, Shape{}}, {&other, Shape{}}, {.rtol = 1});
  CHECK(comparison.largest_absolute_error == 1);
  CHECK_THAT(to_string(comparison), Mentions("4611686018427387905  4611686018427387904"));
  CHECK_FALSE(compare({&large, Shape{}}, Tensor(DType::F64, {}, {0x1p62})));
  CHECK(compare({&other, Shape{}}, Tensor(DType::F32, {}, {0x1p62})));
  CHECK_FALSE(compare(vector_of({100'001}, DType::F32), vector_of({100'000}, DType::I32)));
  CHECK(compare(vector_of({0, 1}, DType::Bool), vector_of({0, 1}, DType::I8)));
}

TEST_CASE("complex numbers compare by their distance") {
  const auto number = [](double real, double imaginary) {
    return Tensor::from_parts(Tensor(DType::F32, {2}, {real, imaginary}));
  };
  CHECK(compare(number(3, 4), number(0, 0), {.atol = 5}));
  CHECK_THAT(to_string(compare(number(3, 4), number(0, 0), {.atol = 4.9})), Mentions("3+4i"));
  CHECK(compare(number(3, 0), Tensor(DType::BF16, {}, {3})));
  CHECK_FALSE(compare(number(3, NAN), number(3, NAN)));
}

TEST_CASE("a view of any layout compares as its elements do") {
  const std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const auto view = [&](Index first, const Shape& shape, std::vector<Index> strides) {
    return ConstTensorView(&memory[first], DType::F32, Device::cpu(), shape, std::move(strides));
  };
  CHECK_THAT(view(0, {3, 2}, {1, 3}), IsCloseTo(Tensor(DType::BF16, {3, 2}, {1, 4, 2, 5, 3, 6})));
  CHECK_THAT(view(0, {3, 2}, {1, 3}), !IsCloseTo(view(0, {3, 2}, {2, 1})));
  CHECK(to_host(view(5, {3}, {-2})) == vector_of({6, 4, 2}, DType::F32));
  CHECK(to_host(view(1, {2, 1, 2}, {0, 9, 1})) == Tensor(DType::F32, {2, 1, 2}, {2, 3, 2, 3}));
  CHECK_ERROR(to_host(view(0, {3, 2}, {1})), "has 1 stride");
  CHECK(compare(view(0, {0, 2}, {1, 3}), Tensor(DType::I8, {0, 2})));
}

TEST_CASE("a failure gives the count, the worst elements, the largest errors and percentiles") {
  std::vector<double> values(100, 2);
  const Tensor expected(DType::F32, {10, 10}, values);
  for (int i = 0; i < 20; ++i) values[80 + i] += 0.25 * (i + 1);
  CHECK(to_string(
            compare(Tensor(DType::F16, {10, 10}, values), expected, {.rtol = 0, .atol = 0.5})) ==
        R"(fail    18 of 100 elements over atol 0.5
  element         actual       expected   budget used
  [9, 9]               7              2           10x
  [9, 8]            6.75              2          9.5x
  [9, 7]             6.5              2            9x
  [9, 6]            6.25              2          8.5x
  [9, 5]               6              2            8x
  largest error 5 absolute, 2.5 relative; percentiles 50% 0, 90% 2.5, 99% 4.75)");
}

TEST_CASE("the quick loop finds what a plain one does") {
  for (int seed = 0; seed < 24; ++seed) {
    const Random random(seed);
    const Index size = seed == 0 ? 2'200'000 : 1 + random.below(20'000, -1);
    const Tolerance tolerance{.rtol = seed % 2 * 1e-3, .atol = seed % 3 * 1e-3};
    std::vector<double> actual(size);
    std::vector<double> expected(size);
    std::vector<std::pair<double, Index>> wrong;
    double absolute = 0;
    double relative = 0;
    for (Index i = 0; i < size; ++i) {
      expected[i] = random.uniform(i) - 0.5;
      const bool differs = random.below(seed % 4 == 1 ? 1 : 900, i + size) == 0;
      actual[i] = expected[i] + (differs ? 0.01 * random.uniform(i + 2 * size) : 0);
      if (seed % 5 == 4 && i % 3001 == 7) (i % 2 == 0 ? actual : expected)[i] = HUGE_VAL;
      const double error = std::abs(actual[i] - expected[i]);
      const double budget = *tolerance.atol + *tolerance.rtol * std::abs(expected[i]);
      absolute = std::max(absolute, error);
      relative = std::max(relative, std::isinf(error) ? error : error / std::abs(expected[i]));
      if (std::isinf(error) || error > budget)
        wrong.emplace_back(std::isinf(error) || budget == 0 ? -error : -error / budget, i);
    }
    std::ranges::sort(wrong);
    const Comparison comparison = compare(vector_of(actual), vector_of(expected), tolerance);
    CAPTURE(seed);
    CHECK(comparison.count == std::ssize(wrong));
    CHECK(comparison.largest_absolute_error == absolute);
    CHECK(comparison.largest_relative_error == relative);
    REQUIRE(comparison.worst.size() == std::min<std::size_t>(wrong.size(), Fault::kListed));
    for (std::size_t k = 0; k < comparison.worst.size(); ++k)
      CHECK(comparison.worst[k].coordinates[0] == wrong[k].second);
  }
}

TEST_CASE("sampled percentiles see a fault in every fourth column") {
  std::vector<double> values(400'000);
  for (std::size_t i = 1; i < values.size(); i += 4) values[i] = 1;
  const Comparison comparison = compare(vector_of(values), Tensor(DType::F32, {400'000}));
  CHECK(comparison.percentiles == std::map<int, double>{{50, 0}, {90, 1}, {99, 1}});
}

TEST_CASE("an assertion throws with its caller's file and line") {
  const Tensor tensor(DType::F32, {2, 3});
  assert_shape(tensor, {2, 3});
  assert_dtype(tensor, DType::F32);
  assert_device(tensor, "cpu");
  assert_close(tensor, tensor);
  const std::string place = std::string(__FILE__) + ":" + std::to_string(__LINE__ + 1) + ": ";
  const auto wrong = [&] { assert_shape(tensor, {3, 2}); };
  CHECK(error_of(wrong) == place + "expected shape [3, 2], got [2, 3]");
  CHECK_THROWS_AS(wrong(), AssertionFailure);
  CHECK_ERROR(assert_dtype(tensor, DType::BF16), "expected dtype bf16, got f32");
  CHECK_ERROR(assert_close(tensor, Tensor(DType::F32, {6})), "expected shape [6], got [2, 3]");
  CHECK_ERROR(assert_close(vector_of({1}), vector_of({2})),
              "1 of 1 element over atol 2e-10 + rtol 1e-09");
  CHECK_ERROR(assert_device(tensor, "gpu"), "expected device gpu, got cpu");
  CHECK_ERROR(assert_device(tensor, "tpu"), "unknown device");
}

TEST_CASE("each matcher matches the right tensor alone, and says why") {
  const Tensor tensor = vector_of({1, 2});
  CHECK_THAT(tensor,
             HasShape({2}) && HasDType(DType::F64) && IsOnDevice("cpu") && IsCloseTo(tensor));
  CHECK_THAT(tensor, !HasShape({1, 2}) && !HasDType(DType::F32) && !IsOnDevice("cuda"));
  const ConstTensorView second(tensor.data<double>(), {2}, Device::cuda(1));
  CHECK_THAT(second, IsOnDevice("gpu") && IsOnDevice("cuda") && IsOnDevice("cuda:1"));
  CHECK_THAT(second, !IsOnDevice("cuda:0") && !IsOnDevice(Device::cuda()) && !IsOnDevice("cpu"));
  const TensorMatcher matcher = IsCloseTo(vector_of({1, 3}));
  CHECK_FALSE(matcher.match(tensor));
  CHECK_THAT(matcher.describe(), Mentions("1 of 2 elements") && Mentions("[1]"));
}

}  // namespace
}  // namespace gradcheck::testing
