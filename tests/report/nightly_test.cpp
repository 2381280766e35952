#include <pugixml.hpp>

#include <gradcheck/compare/error_map.hpp>
#include <gradcheck/core/text.hpp>

#include "tests/support/nights.hpp"
#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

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
  CHECK(text_at("/testsuites/@failures") == "3");
  CHECK_THAT(text_at("//testcase[failure/@type='gone']/@name"), Mentions("removed/f32"));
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
