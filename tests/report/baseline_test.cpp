#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>

#include "tests/support/nights.hpp"
#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

std::string rolling(const Scratch& scratch) {
  return fmt::format(" --baseline {0} --json {0}", scratch.path("last.json"));
}

Outcome night_with_error(double error, const Scratch& scratch) {
  return run_shell(fmt::format("ERROR={} {} check{}{}", error, gradcheck_command(),
                               with_plugin("drifting_ops"), rolling(scratch)));
}

TEST_CASE("the first night starts a baseline, and one with nothing in common decides nothing") {
  const Scratch scratch;
  const std::string file = "'" + scratch.path("last.json") + "'";
  const auto night = [&](const std::string& flags) {
    return run_gradcheck("check tanh --device cpu --baseline " + file + flags);
  };
  CHECK(night("").status == 2);
  CHECK_THAT(night(" --json " + file).out, Mentions("starts the baseline"));
  CHECK(night("").status == 0);
  CHECK(night(" --seed 1").status == 3);
}

TEST_CASE("a baseline sorts the cases, and only what got worse fails the run") {
  const Scratch scratch;
  const std::string baseline = last_night(scratch);
  const Outcome outcome = tonight("check --json -" + baseline);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Mentions("1 newly failing\n    breaks/f32/cpu/5x12/seed:0: was pass"));
  std::map<std::string, std::string> changes;
  for (const Json& each : Json(Json::parse(outcome.out)["changes"]))
    changes[each["id"].get<std::string>().substr(0, 5)] = each["change"];
  CHECK(changes == std::map<std::string, std::string>{{"break", "newly_failing"},
                                                      {"mende", "fixed"},
                                                      {"known", "still_failing"},
                                                      {"</scr", "still_failing"},
                                                      {"drift", "less_accurate"},
                                                      {"added", "new"},
                                                      {"remov", "gone"}});
  CHECK(tonight("check steady mended known added" + baseline).status == 0);
  CHECK(tonight("check drifts").status == 0);
  CHECK(tonight("check drifts" + baseline).status == 1);
  CHECK(tonight("check known --seed 1" + baseline).status == 1);
  CHECK(tonight("check steady known --max-evaluations 1" + baseline).status == 3);
  for (const char* shard : {"1/2", "2/2"})
    CHECK_THAT(tonight(fmt::format("check --shard {}{}", shard, baseline)).out,
               !Mentions("steady/f32"));
  // As an editor on Windows saves it.
  scratch.write("last.json", "\xEF\xBB\xBF" + scratch.read("last.json") + "\r\n");
  CHECK(tonight("check" + baseline).status == 1);
}

TEST_CASE("a known failure hides no new one in its case") {
  Result was;
  was.verdict = Verdict::Fail;
  was.properties = {{"NumericalConsistency", Verdict::Fail}, {"BufferSafety", Verdict::Pass}};
  const auto change_to = [&](const Result& now) {
    detail::Report report{{now}};
    detail::compare_with_baseline({{was}}, report);
    return report.changes->at(0).change;
  };
  Result now = was;
  CHECK(change_to(now) == detail::Change::StillFailing);
  was.properties[0].faults = {{"a", ""}};
  now.properties[0].faults = {{"a", ""}, {"b", ""}};
  CHECK(change_to(now) == detail::Change::NewlyFailing);
  was.properties[0].faults[0].count = 1;
  now = was;
  now.properties[0].faults[0].count = 2;
  CHECK(change_to(now) == detail::Change::StillFailing);
  now.properties[0].faults[0].count = 92;
  CHECK(change_to(now) == detail::Change::NewlyFailing);
  now = was;
  now.properties[1].verdict = Verdict::Skipped;
  CHECK(change_to(now) == detail::Change::NewlyUndecided);
  was.fuzz = FuzzRecord{.cases = 9, .failed = 2};
  now = was;
  now.fuzz->failed = 3;
  CHECK(change_to(now) == detail::Change::NewlyFailing);
  now = was;
  now.properties[1].verdict = Verdict::Fail;
  CHECK(change_to(now) == detail::Change::NewlyFailing);
  now.verdict = Verdict::Skipped;
  CHECK(change_to(now) == detail::Change::NewlyUndecided);
}

TEST_CASE("a regression stays red until it is accepted") {
  const Scratch scratch;
  last_night(scratch);
  const std::string before = scratch.read("last.json");
  CHECK(tonight("check" + rolling(scratch)).status == 1);
  const Outcome second = tonight("check" + rolling(scratch));
  CHECK(second.status == 1);
  CHECK_THAT(second.out, Mentions("add --accept"));
  CHECK((scratch.read("last.json") == before));
  CHECK_THAT(scratch.read("last.json.rejected"), Mentions("newly_failing"));
  CHECK(tonight("check --accept" + rolling(scratch)).status == 1);
  CHECK(tonight("check" + rolling(scratch)).status == 0);
  CHECK(tonight("check --accept").status == 2);
}

TEST_CASE("a known failure that becomes far worse is red") {
  const Scratch scratch;
  CHECK(night_with_error(1e-5, scratch).status == 1);
  CHECK(night_with_error(1.2e-5, scratch).status == 0);
  const Outcome worse = night_with_error(0.5, scratch);
  CHECK(worse.status == 1);
  CHECK_THAT(worse.out, Mentions("the largest error in the gradient of x grew"));
}

TEST_CASE("slow decay adds up against a rolling baseline") {
  for (const double first : {3e-7, 1e-3}) {
    const Scratch scratch;
    night_with_error(first, scratch);
    CHECK(night_with_error(1.5 * first, scratch).status == 0);
    night_with_error(2.2 * first, scratch);
    night_with_error(3.2 * first, scratch);
    CHECK(night_with_error(4.6 * first, scratch).status == 1);
  }
}

TEST_CASE("a case that is gone is status 3, unless the run left it out") {
  const Scratch scratch;
  const std::string baseline = last_night(scratch);
  CHECK(tonight("check steady known" + baseline).status == 0);
  tonight("check breaks drifts --accept" + baseline);
  for (int night = 0; night < 2; ++night) {
    const Outcome outcome = tonight("check" + rolling(scratch));
    CHECK(outcome.status == 3);
    CHECK_THAT(outcome.out, Mentions("1 gone\n    removed/f32"));
  }
}

TEST_CASE("a narrower run does not shrink a rolling baseline") {
  for (const char* narrower : {"steady", "--shard 1/2", "--shapes 3", "steady --seed 1"}) {
    CAPTURE(narrower);
    const Scratch scratch;
    last_night(scratch);
    run_gradcheck(
        fmt::format("check {}{}{}", narrower, with_plugin("drifting_ops"), rolling(scratch)));
    CHECK_THAT(tonight("check" + rolling(scratch)).out,
               Mentions("1 less accurate") && Mentions("2 still failing") && Mentions("1 gone"));
  }
}

TEST_CASE("an example that a run names with --shapes is still missed once it is gone") {
  const Scratch scratch;
  const auto run = [&](const char* flags, const char* shape) {
    return run_shell(fmt::format("ERROR=0 EXAMPLE={} {} check {}{}{}", shape, gradcheck_command(),
                                 flags, with_plugin("drifting_ops"), rolling(scratch)));
  };
  CHECK(run("", "7").status == 0);
  CHECK(run("--shapes 7", "7").status == 0);
  CHECK(run("--shapes 7", "7").status == 0);
  CHECK_THAT(run("", "9").out, Mentions("1 gone\n    tunable/f32/cpu/7/"));
}

TEST_CASE("a run that compared nothing stays undecided, in JUnit too") {
  const Scratch scratch;
  const std::string run = "check tanh --device cpu --baseline b.json --json b.json --junit r.xml";
  CHECK(run_gradcheck(scratch, run).status == 0);
  for (int night = 0; night < 2; ++night) {
    CHECK(run_gradcheck(scratch, run + " --seed 1").status == 3);
    CHECK_THAT(scratch.read("r.xml"), Mentions("nothing was compared"));
  }
  run_gradcheck(scratch, "merge b.json.rejected --baseline b.json --json b.json --accept");
  CHECK(run_gradcheck(scratch, run + " --seed 1").status == 0);
}

TEST_CASE("a run with another config, or that fuzzes less, does not renew the baseline") {
  for (const auto& [run, other] : std::vector<std::pair<std::string, std::string>>{
           {"check", " --preset fast"}, {"fuzz --cases 40", " --shapes 3"}}) {
    const Scratch scratch;
    const std::string night = run + " tanh --dtype f32 --device cpu" + rolling(scratch);
    CHECK(run_gradcheck(night).status == 0);
    const std::string before = scratch.read("last.json");
    CHECK_THAT(run_gradcheck(night + other).out, Mentions("made with other flags"));
    CHECK((scratch.read("last.json") == before));
    run_gradcheck(night + other + " --accept");
    CHECK_THAT(run_gradcheck(night + other).out, !Mentions("made with other flags"));
  }
}

TEST_CASE("shards that renew one baseline, in turn or at once, lose none of each other's cases") {
  for (const char separator : {';', '&'}) {
    const Scratch scratch;
    run_shell(fmt::format("for i in 1 2 3; do {} check --shard $i/3 --accept{}{} {} done; wait",
                          gradcheck_command(), with_plugin("drifting_ops"), rolling(scratch),
                          separator));
    CHECK(Json::parse(scratch.read("last.json"))["cases"].size() == 7);
  }
}

TEST_CASE("a run with fewer properties forgets no failure of the others") {
  const Scratch scratch;
  const std::string run = "check right" + with_plugin() + rolling(scratch);
  CHECK(run_gradcheck(run + " --property NeverHolds").status == 1);
  CHECK_THAT(run_gradcheck(run).out, !Mentions("fixed"));
  CHECK(run_gradcheck(run + " --property NeverHolds").status == 0);
}

}  // namespace
}  // namespace gradcheck::testing
