#include <atomic>
#include <thread>

#include <gradcheck/suite/case_queue.hpp>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

std::vector<GradientTestCase> cases_of(const Op& op, int threads, Index size = 4) {
  std::vector<GradientTestCase> cases;
  cases.reserve(3);
  for (Index extra = 0; extra < 3; ++extra) {
    cases.push_back(
        GradientTestCase(op, DType::F32, {{size + extra}}).with_config({.threads = threads}));
  }
  return cases;
}

TEST_CASE("cases that run side by side give what they give alone, in their order") {
  std::vector<GradientTestCase> cases;
  for (const Op& op : {catalogue("tanh"), spoiled(catalogue("gelu"), 0, scaled_by(2)),
                       spoiled(catalogue("softmax"), 0, scaled_by(2)).with_thread_safe_kernels()}) {
    for (const GradientTestCase& each : cases_of(op, 3))
      cases.push_back(each.with_device(Device::cpu()));
  }
  const std::vector<Result> results = detail::run_cases(cases);
  REQUIRE(results.size() == cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CHECK(to_string(results[i]) == to_string(cases[i].run()));
    CHECK(results[i].verdict == (i < 3 ? Verdict::Pass : Verdict::Fail));
  }
}

TEST_CASE("a kernel leaves the calling thread only if its op allows that") {
  std::atomic<int> elsewhere = 0;
  const auto slope = [&, caller = std::this_thread::get_id()](double) {
    if (std::this_thread::get_id() != caller) ++elsewhere;
    return 1.0;
  };
  const auto uses_other_threads = [&](const std::vector<GradientTestCase>& cases) {
    elsewhere = 0;
    for (const Result& result : detail::run_cases(cases)) CHECK_THAT(result, Passes());
    return elsewhere > 0;
  };
  const Op op = unary([](auto x) { return x; }, slope);
  const Op safe = op.with_thread_safe_kernels();
  CHECK(uses_other_threads(cases_of(safe, 2)));
  CHECK_FALSE(uses_other_threads(cases_of(op, 2)));
  CHECK_FALSE(uses_other_threads(cases_of(safe, 1)));
  CHECK_FALSE(uses_other_threads(cases_of(safe, 2, 50'000)));
  CHECK_FALSE(uses_other_threads(cases_of(safe.with_serial_reference(), 2)));
  // The promise was made for other kernels.
  CHECK_FALSE(uses_other_threads(cases_of(with_slope(safe, slope), 2)));
}

TEST_CASE("a case that is refused throws in its turn") {
  std::vector<GradientTestCase> cases = cases_of(catalogue("softmax"), 2);
  cases[1] = cases[1].with_attr("axis", 5);
  detail::CaseQueue queue(cases);
  CHECK_THAT(queue.next().front(), Passes());
  CHECK_ERROR(queue.next(), "axis");
  CHECK_THAT(queue.next().front(), Passes());
}

}  // namespace
}  // namespace gradcheck::testing
