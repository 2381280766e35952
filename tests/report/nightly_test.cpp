#include <map>

#include <pugixml.hpp>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>

#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

Outcome tonight(const std::string& arguments) {
  return run_shell("TONIGHT=1 " + gradcheck_command() + " " + arguments +
                   with_plugin("drifting_ops"));
}

std::string last_night(const Scratch& scratch) {
  run_gradcheck("check --json " + scratch.path("last.json") + with_plugin("drifting_ops"));
  return " --baseline " + scratch.path("last.json");
}

TEST_CASE("four merged shards equal the unsharded run") {
  const Scratch scratch;
  for (const std::string& run :
       {"check tanh sum max mul throws no_truth \"it's \\\"wrong\\\"\"" + with_plugin(),
        "fuzz tanh sum max mul throws --cases 200 --max-elements 200 --out " + scratch.path("out") +
            with_plugin()}) {
    std::string shards;
    for (const int i : {3, 1, 4, 2}) {
      shards += " " + scratch.path(std::to_string(i));
      run_gradcheck(
          fmt::format("{} --shard {}/4 --json {}", run, i, scratch.path(std::to_string(i))));
    }
    const Json whole = report_of(run);
    CHECK(report_of("merge" + shards) == whole);
    CHECK(Json::parse(scratch.read("1"))["cases"].size() < whole["cases"].size());
    CHECK(run_gradcheck("merge" + shards).status == 1);
  }
}

TEST_CASE("a case stays in its shard when others are added") {
  const Json alone = report_of("check tanh --shard 2/3")["cases"];
  Json among = report_of("check sum tanh --shard 2/3")["cases"];
  REQUIRE(!alone.empty());
  among.erase(among.begin(), among.end() - static_cast<Index>(alone.size()));
  CHECK(among == alone);
}

TEST_CASE("merge refuses anything but each shard of one run, once") {
  const Scratch scratch;
  int count = 0;
  const auto shard = [&](const std::string& flags) {
    const std::string path = scratch.path(std::to_string(count++));
    run_gradcheck("check tanh " + flags + " --json " + path);
    return " " + path;
  };
  const std::string first = shard("--shard 1/2");
  CHECK(run_gradcheck("merge" + first + shard("--shard 2/2 --threads 1")).status == 0);
  const std::vector<std::pair<std::string, std::string>> rows{
      {"", "missing: 2/2"},
      {first, "1/2 is repeated"},
      {shard("--shard 2/3"), "different runs"},
      {shard(""), "different runs"},
      {shard("--shard 2/2 --seed 1"), "different runs"},
      {shard("--shard 2/2 --preset relaxed"), "different runs"},
      {shard("--shard 2/2 --property Linearity"), "different runs"},
      {shard("--shard 2/2 --run-id monday"), "different runs"},
      {" " + scratch.write("cut", scratch.read("1").substr(0, 300)), "damaged"}};
  for (const auto& [others, message] : rows) {
    const Outcome outcome =
        run_gradcheck(fmt::format("merge{}{} --json {}", first, others, scratch.path("merged")));
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, Mentions(message));
    CHECK(scratch.read("merged").empty());
  }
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
  // As an editor on Windows saves it, and written over by the run that reads it.
  scratch.write("last.json", "\xEF\xBB\xBF" + scratch.read("last.json") + "\r\n");
  CHECK(tonight("check --json " + scratch.path("last.json") + baseline).status == 1);
  CHECK(tonight("check" + baseline).status == 0);
}

TEST_CASE("a known failure hides no new one in its case") {
  Result was;
  was.verdict = Verdict::Fail;
  was.properties = {{"NumericalConsistency", Verdict::Fail}, {"BufferSafety", Verdict::Pass}};
  const auto change_to = [&](const Result& now) {
    return detail::changes_since({{was}}, {{now}}).at(0).change;
  };
  Result now = was;
  CHECK(change_to(now) == detail::Change::StillFailing);
  was.properties[0].faults = {{"a", ""}};
  now.properties[0].faults = {{"a", ""}, {"b", ""}};
  CHECK(change_to(now) == detail::Change::NewlyFailing);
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

TEST_CASE("JUnit XML counts each verdict, and keeps names as text") {
  const Scratch scratch;
  pugi::xml_document xml;
  const auto text_at = [&](const char* path) {
    return pugi::xpath_query(path).evaluate_string(xml);
  };
  REQUIRE(xml.load_string(
      run_gradcheck("check --shapes 3 --dtype f32,c64 --junit - right throws" + with_plugin())
          .out.c_str()));
  CHECK(text_at("concat(/testsuites/@tests, /testsuites/@errors, //testsuite[1]/@skipped)") ==
        "411");
  REQUIRE(xml.load_string(run_gradcheck("check no_truth --junit -" + with_plugin()).out.c_str()));
  CHECK(text_at("//failure/@type") == "inconclusive");

  REQUIRE(xml.load_string(tonight("check --junit -").out.c_str()));
  CHECK(text_at("/testsuites/@failures") == "3");
  CHECK(text_at("//testsuite[1]/@name") == "</script><b id=\"x\">&amp;]]>?\uFFFD");
  CHECK_THAT(text_at("//testsuite[@name='breaks']//failure"), Mentions("replay: "));
  REQUIRE(xml.load_string(tonight("check --junit -" + last_night(scratch)).out.c_str()));
  CHECK(text_at("/testsuites/@failures") == "2");
  CHECK(text_at("//testsuite[@name='drifts']//failure/@type") == "less_accurate");
  CHECK_THAT(text_at("//testsuite[@name='known']//skipped/@message"), Mentions("still failing"));
}

TEST_CASE("a fault's map shows where it lies") {
  const Json report = Json::parse(tonight("check breaks --json -").out);
  const Json& map = report["cases"][0]["properties"][0]["faults"][0]["map"];
  REQUIRE(map["rows"].size() == 5);
  for (const std::string& row : map["rows"].get<std::vector<std::string>>()) {
    for (std::size_t column = 0; column < 12; ++column)
      CHECK((row.at(column) == '0') == (column % 2 == 1));
  }
  CHECK(map["histogram"][0] == 30);

  detail::ErrorMap large(Shape{3, 100, 1000});
  large.add(3 * 100 * 1000 - 1, 3);
  large.add(0, NAN);
  CHECK(large.cells.size() == 2048);
  CHECK((large.cells.front() == detail::ErrorMap::kUnbounded &&
         large.cells[1] == detail::ErrorMap::kUnmeasured && large.cells.back() == 2));
}

}  // namespace
}  // namespace gradcheck::testing
