
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

template <class Half>
void check_rounding_between_all_neighbours(std::uint16_t infinity) {
  const auto value = [](int bits) {
    Half half;
    half.bits = static_cast<std::uint16_t>(bits);
    return static_cast<double>(half);
  };
  int wrong = 0;
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const double middle = (value(bits) + value(bits + 1)) / 2;
    // A double just off the middle lands on it if it is first rounded to float.
    wrong += Half(value(bits)).bits != bits || Half(std::nextafter(middle, 0.0)).bits != bits ||
             Half(std::nextafter(middle, HUGE_VAL)).bits != bits + 1 ||
             Half(middle).bits != bits + bits % 2;
  }
  CHECK(wrong == 0);
  CHECK(Half(1e300).bits == infinity);
  CHECK(std::isnan(static_cast<float>(Half(std::nan("")))));
}

TEST_CASE("16-bit floats round once, to the nearest, with ties to even") {
  check_rounding_between_all_neighbours<Float16>(0x7c00);
  check_rounding_between_all_neighbours<BFloat16>(0x7f80);
  CHECK(round_to(DType::BF16, -0.1) == -0.10009765625);
  CHECK(round_to(DType::F16, 65519) == 65504);
}

TEST_CASE("dtypes have names") {
  for (const DType dtype : float_dtypes()) CHECK(parse_dtype(to_string(dtype)) == dtype);
  CHECK(parse_dtype("bfloat16") == DType::BF16);
  CHECK(parse_dtype("fp16") == DType::F16);
  CHECK_ERROR(parse_dtype("f8"), "expected one of: f64, f32");
}

TEST_CASE("shapes") {
  const Shape shape{2, 3, 4};
  CHECK(shape.size() == 24);
  CHECK(shape.strides() == std::vector<Index>{12, 4, 1});
  CHECK(shape.coordinates(23) == std::vector<Index>{1, 2, 3});
  CHECK(Shape{}.size() == 1);
  CHECK_ERROR(shape[3], "axis 3 is out of range for shape [2, 3, 4]");
  CHECK_ERROR(Shape({-1}), "negative");
  CHECK_ERROR(Shape({0, Index{1} << 40, Index{1} << 40}), "overflows");
  CHECK(parse_shapes("8x16, 16,scalar,0") == std::vector<Shape>{{8, 16}, {16}, {}, {0}});
  CHECK(format_shapes({{8, 16}, {}}) == "8x16,scalar");
  for (const char* bad : {"", "8x", "8,,4", "1.5", "a"})
    CHECK_ERROR(parse_shapes(bad), "cannot read");
}

TEST_CASE("broadcasting") {
  CHECK(broadcast({{3, 1, 5}, {4, 1}, {}}) == Shape{3, 4, 5});
  CHECK(broadcast({{0, 1}, {3}}) == Shape{0, 3});
  CHECK_ERROR(broadcast({{2, 3}, {2}}), "[2, 3] and [2] do not broadcast");
  CHECK(broadcast_positions({2, 1}, {2, 2, 2}) == std::vector<Index>{0, 0, 1, 1, 0, 0, 1, 1});
  CHECK_ERROR(broadcast_positions({2, 2}, {2}), "does not broadcast to");
}

TEST_CASE("tensors convert, and refuse what they cannot hold") {
  const Tensor tensor(DType::F32, {2}, {0.1, 3});
  CHECK(tensor.at(0) == 0.1F);
  CHECK(tensor.to(DType::BF16).values() == Values{0.10009765625, 3});
  CHECK_ERROR(tensor.data<double>(), "holds f32, but was read as f64");
  CHECK_ERROR(tensor.to(DType::I32), "i32 cannot hold");
  CHECK_ERROR(Tensor(DType::U8, {1}, {256}), "u8 cannot hold the value 256");
  CHECK_ERROR(Tensor(DType::F32, {3}, {1, 2}), "takes 3 values, got 2");
}

TEST_CASE("attributes keep their kind") {
  Attrs attrs{
      {"axis", 1}, {"eps", 0.5}, {"causal", false}, {"mode", "a"}, {"size", std::vector<Index>{1}}};
  attrs.replace("axis", "-2");
  attrs.replace("eps", 3);
  attrs.replace("causal", "true");
  attrs.replace("size", "2,3");
  CHECK(to_string(attrs) == "axis=-2 causal=true eps=3 mode=a size=2,3");
  CHECK(attrs.number("axis") == -2);
  CHECK_ERROR((attrs.replace("axis", 0.5), 0), "expected an integer, got '0.5'");
  CHECK_ERROR(attrs.integer("mode"), "expected an integer");
  CHECK_ERROR(attrs.flag("casual"), "did you mean 'causal'");
}

TEST_CASE("random numbers depend on the seed, the stream and the counter alone") {
  const Random random(1);
  CHECK(random.bits(5) == Random(1).bits(5));
  CHECK(random.bits(5) != Random(2).bits(5));
  CHECK(random.stream("ab").bits(0) != random.stream("ba").bits(0));
  constexpr int kCount = 100'000;
  double mean = 0;
  double variance = 0;
  double correlation = 0;
  for (int i = 0; i < kCount; ++i) {
    mean += random.normal(i) / kCount;
    variance += random.normal(i) * random.normal(i) / kCount;
    correlation += random.normal(i) * random.stream(0).normal(i) / kCount;
  }
  CHECK(std::abs(mean) < 0.02);
  CHECK(std::abs(variance - 1) < 0.02);
  CHECK(std::abs(correlation) < 0.02);
}

}  // namespace
}  // namespace gradcheck::testing
