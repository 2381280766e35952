#include <bit>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

template <class T>
void check_each_pattern(int nans, int infinities) {
  for (unsigned bits = 0; bits < 256; ++bits) {
    const float value = std::bit_cast<T>(static_cast<std::uint8_t>(bits));
    nans -= std::isnan(value) ? 1 : 0;
    infinities -= std::isinf(value) ? 1 : 0;
    CHECK((std::isnan(value) ? std::isnan(T(value)) : T(value).bits == bits));
  }
  CHECK(nans == 0);
  CHECK(infinities == 0);
}

TEST_CASE("each 8-bit pattern is its own rounding") {
  check_each_pattern<Float8E4M3>(2, 0);
  check_each_pattern<Float8E5M2>(6, 2);
}

TEST_CASE("8-bit floats round once, with ties to even, and saturate if asked") {
  CHECK(round_to(DType::F8E4M3, 1.0625) == 1);
  CHECK(round_to(DType::F8E4M3, 1.0625 + 0x1p-40) == 1.125);
  CHECK(round_to(DType::F8E4M3, 1.1875) == 1.25);
  CHECK(round_to(DType::F8E4M3, 0x1.8p-10) == 0x1p-9);
  CHECK(round_to(DType::F8E4M3, 464) == 448);
  CHECK(std::isnan(round_to(DType::F8E4M3, 465)));
  CHECK(Float8E4M3::saturated(-HUGE_VAL) == -448);
  CHECK(round_to(DType::F8E5M2, 61439) == 57344);
  CHECK(round_to(DType::F8E5M2, -61440) == -HUGE_VAL);
  CHECK(Float8E5M2::saturated(1e300) == 57344);
  CHECK(std::isnan(Float8E5M2::saturated(std::nan(""))));
  CHECK(parse_dtype("torch.float8_e4m3fn") == DType::F8E4M3);
  CHECK_ERROR(dispatch_float(DType::F8E5M2, [](auto) { return 0; }), "16 bits or more");
}

}  // namespace
}  // namespace gradcheck::testing
