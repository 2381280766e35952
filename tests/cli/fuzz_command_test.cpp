#include <filesystem>

#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE(
    "fuzzing the catalogue blames no kernel, and gives one report for any number of threads") {
  const Scratch scratch;
  const std::string flags = " --max-elements 300 --out " + scratch.path("out");
  CHECK(report_of("fuzz --cases 1500" + flags)["cases"].dump().find(R"("verdict":"fail")") ==
        std::string::npos);
  CHECK_FALSE(std::filesystem::exists(scratch.path("out")));
  const std::string mixed = "fuzz --cases 200" + with_plugin() + flags;
  CHECK(report_of(mixed + " --threads 1") == report_of(mixed + " --threads 3"));
  CHECK(run_gradcheck("fuzz tanh --time 300ms --dtype f32" + flags).status == 0);
}

TEST_CASE("a crash is shrunk, saved and replayed") {
  const Scratch scratch;
  const std::string plugin = with_plugin("unruly_ops");
  const Json cases = report_of("fuzz crashes_from_37 --cases 60 --out " + scratch.path("corpus") +
                               plugin)["cases"];
  REQUIRE(cases.size() == 2);
  CHECK(cases[0]["fuzz"]["passed"] > 0);
  CHECK(cases[1]["verdict"] == "error");
  CHECK(cases[1]["shapes"] == Json::parse("[[37]]"));
  CHECK_THAT(cases[1]["fuzz"]["code"].get<std::string>(),
             Mentions("GradientTestCase(crashes_from_37, DType::F32, {{37}})"));
  const Outcome again = run_shell(cases[1]["replay"]);
  CHECK(again.status == 1);
  CHECK_THAT(again.out, Mentions("signal 11"));
  CHECK_THAT(run_gradcheck("replay " + scratch.path("corpus")).err, Mentions("--plugin"));
}

TEST_CASE("a failure that its file will not show says so") {
  const Scratch scratch;
  const Outcome outcome =
      run_gradcheck("fuzz keeps_state --cases 40 --threads 1 --max-elements 300 --out " +
                    scratch.path("") + with_plugin("unruly_ops"));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Mentions("depends on earlier calls"));
}

TEST_CASE("a closed pipe loses no report") {
  const Scratch scratch;
  run_gradcheck("fuzz tanh --cases 200 --max-elements 300 --json " + scratch.path("r") + " | true");
  CHECK(Json::parse(scratch.read("r"))["cases"].size() >= 4);
}

TEST_CASE("a folder of replay files is a corpus") {
  const Scratch scratch;
  const std::string corpus = scratch.path("corpus");
  const Json found = report_of(R"(fuzz "it's \"wrong\"" throws --cases 40 --out )" + corpus + "/a" +
                               with_plugin())["cases"];
  scratch.write("corpus/README.md", "notes");
  scratch.write("corpus/._x.safetensors", "a resource fork");
  const Json again = report_of("replay " + corpus + with_plugin())["cases"];
  REQUIRE(again.size() == 2);
  CHECK(again[0]["id"] == found[1]["id"]);
  CHECK(again[0]["properties"] == found[1]["properties"]);
  CHECK(again[1]["verdict"] == "error");

  std::filesystem::create_directory(scratch.path("empty"));
  CHECK(run_gradcheck("replay " + scratch.path("empty")).status == 3);
  write_safetensors(scratch.path("plain"), {});
  CHECK_THAT(run_gradcheck("replay " + scratch.path("plain")).err, Mentions("not a replay file"));
  write_safetensors(scratch.path("newer"), {}, {{"gradcheck", R"({"format": 2})"}});
  CHECK_THAT(run_gradcheck("replay " + scratch.path("newer")).err, Mentions("upgrade"));
}

TEST_CASE("one case is no pass, and neither are empty ones") {
  const auto fuzz = [](const std::string& flags) {
    return run_gradcheck("fuzz --max-elements 99 " + flags + with_plugin());
  };
  CHECK(fuzz("right --cases 30").status == 0);
  CHECK(fuzz("right --cases 1").status == 3);
  const Outcome empty = fuzz(R"("it's \"wrong\"" --cases 30 --shapes 0x3)");
  CHECK(empty.status == 3);
  CHECK_THAT(empty.out, Mentions("not empty"));
}

TEST_CASE("the time limit ends shrinking too, and the failure is saved as it is") {
  const Scratch scratch;
  const std::string plugin = with_plugin("unruly_ops");
  const Outcome outcome = run_gradcheck(
      scratch, "fuzz slow_and_wrong --time 200ms --shapes 37x5 --out corpus" + plugin);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Mentions("shrinking was cut short"));
  CHECK(run_gradcheck(scratch, "replay corpus" + plugin).status == 1);
}

}  // namespace
}  // namespace gradcheck::testing
