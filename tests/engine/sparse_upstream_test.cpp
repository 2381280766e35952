#include <set>

#include <gradcheck/engine/plan/sparse_upstream.hpp>

#include "tests/faults/shipping.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using faults::SumFault;

GradientTestCase norm_with(SumFault fault, DType dtype = DType::BF16) {
  const Op op = faults::shipping_op("rms_norm", faults::Summation::InOrder, fault);
  return GradientTestCase(op, dtype, {{4, 2048}, {2048}}).with_config({.groups = 16});
}

TEST_CASE("places are tried from the ends, then at the edges of tiles, and at last all") {
  CHECK(detail::places_by_risk(5000, 4, Random(0)) == std::vector<Index>{4999, 0, 4096, 4095});
  const std::vector<Index> some = detail::places_by_risk(5000, 64, Random(0));
  for (const Index edge : {1023, 1024, 2500, 3072}) CHECK(std::ranges::count(some, edge) == 1);
  CHECK(std::ranges::count(some, 4999) == 4);
  for (const Index length : {1, 2, 17, 1000}) {
    const std::vector<Index> all = detail::places_by_risk(length, length + 6, Random(0));
    CHECK(std::ssize(std::set(all.begin(), all.end())) == length);
  }
}

TEST_CASE("the report says where a fault showed, and what a pass covered") {
  const Result wrong = norm_with(SumFault::DroppedTail).run();
  CHECK_THAT(wrong, Fails("1 nonzero element in each 2048 of output0"));
  CHECK(wrong.property("NumericalConsistency").reason == "sparse_upstream");
  CHECK_THAT(norm_with(SumFault::None).run(), Passes("tried at 122 of 2048 places"));
}

TEST_CASE("a given upstream gradient is checked as well as the sparse ones") {
  const Tensor ones(DType::BF16, {4, 2048}, Values(8192, 1));
  CHECK_THAT(norm_with(SumFault::DroppedRow).with_upstream(ones).run(), Fails("nonzero element"));
  CHECK_THAT(norm_with(SumFault::None).with_upstream(ones).run(), Passes());
}

TEST_CASE("a sum whose terms the resolution shows takes no further run") {
  const Result result = norm_with(SumFault::None, DType::F32).run();
  CHECK_THAT(result, Passes() && !Passes("single terms"));
  CHECK_THAT(norm_with(SumFault::DroppedRow, DType::F32).run(),
             Fails() && !Fails("nonzero element"));
}

TEST_CASE("scaling by a power of two, or exchanging rows, changes no verdict") {
  for (Index draw = 0; draw < 4; ++draw) {
    const Random random = Random(5).stream(draw);
    const std::vector<Index> order = random.permutation(4);
    const auto tensor = [&](const char* name) {
      const double scale = std::ldexp(1.0, static_cast<int>(random.stream(name).below(21, 0)) - 4);
      Values values(8192);
      for (Index i = 0; i < 8192; ++i)
        values[i] = scale * Random(6).stream(name).normal(order[i / 2048] * 2048 + i % 2048);
      return Tensor(DType::BF16, {4, 2048}, values);
    };
    const auto run = [&](SumFault fault) {
      return norm_with(fault).with_input(0, tensor("x")).with_upstream(tensor("v")).run();
    };
    CAPTURE(draw);
    CHECK_THAT(run(SumFault::None), Passes());
    CHECK_THAT(run(SumFault::Unweighted), Fails());
  }
}

}  // namespace
}  // namespace gradcheck::testing
