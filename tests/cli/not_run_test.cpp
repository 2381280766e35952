#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("a device that was named and did not run is status 3, in each subcommand and report") {
  const Scratch scratch;
  for (const std::string run :
       {"check tanh", "coverage tanh", "fuzz tanh --cases 80 --max-elements 99"}) {
    CAPTURE(run);
    CHECK(run_gradcheck(run + " --dtype f32 --device cpu").status == 0);
    const Outcome outcome = run_gradcheck(run + " --dtype f32 --device cpu,cuda:999");
    CHECK(outcome.status == 3);
    CHECK_THAT(outcome.out, Mentions("cuda:999 was named, and did not run"));
  }
  run_gradcheck(scratch, "check tanh --device cpu,cuda:999 --json r.json --junit r.xml");
  CHECK_THAT(scratch.read("r.xml"), Mentions(R"(type="not_run")"));
  CHECK(run_gradcheck(scratch, "merge r.json").status == 3);
  CHECK(run_gradcheck(scratch, "check tanh --device cpu,cuda:999 --baseline r.json").status == 3);
}

TEST_CASE("a device that was not named may be missing") {
  const Outcome outcome = run_gradcheck("check --dtype f32 f32_only" + with_plugin("uneven_ops"));
  CHECK(outcome.status == 0);
  CHECK(run_gradcheck("coverage tanh --dtype f32").status == 0);
}

TEST_CASE("so is an op or a property that was named and did not run") {
  const std::string uneven = with_plugin("uneven_ops");
  CHECK(run_gradcheck("check f32_only no_kernels" + uneven).status == 3);
  CHECK(run_gradcheck("check f32_only f16_too --dtype f16" + uneven).status == 3);
  CHECK(run_gradcheck("check f32_only --property ForwardMode" + uneven).status == 3);
  CHECK(run_gradcheck("check f32_only --property Linearity" + uneven).status == 0);
  const std::string fuzz = "fuzz f32_only --cases 40 --max-elements 99 --property ";
  CHECK(run_gradcheck(fuzz + "ForwardMode" + uneven).status == 3);
  CHECK(run_gradcheck(fuzz + "Linearity" + uneven).status == 0);
}

TEST_CASE("one op's part of a run is skipped only if no named device is missing") {
  const std::string skipped = "\nEvery case was skipped.\n";
  const std::string run = "check --only no_kernels" + with_plugin("uneven_ops");
  CHECK_THAT(run_gradcheck(run + " --device cpu").out, Mentions(skipped));
  CHECK_THAT(run_gradcheck("check --only tanh --device cuda:999").out, !Mentions(skipped));
}

}  // namespace
}  // namespace gradcheck::testing
