#include <filesystem>

#include <gradcheck/core/text.hpp>

#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

std::string unruly() { return with_plugin("unruly_ops"); }

std::string message_of(const Json& entry) { return entry["message"]; }

TEST_CASE("a crashing, a hanging, a memory-hungry and a right op give three errors and one pass") {
  const Outcome outcome = run_gradcheck(
      "check crashes hangs hungry right --threads 2 --timeout 4s --max-memory 500M --json -" +
      unruly());
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Mentions("1 pass, 0 fail, 3 error"));
  const Json cases = Json::parse(outcome.out)["cases"];
  REQUIRE(cases.size() == 4);
  CHECK_THAT(message_of(cases[0]), Mentions("signal 11"));
  CHECK_THAT(message_of(cases[1]), Mentions("timed out after 4 s"));
  CHECK_THAT(message_of(cases[2]), Mentions("out of memory"));
  CHECK(cases[3]["verdict"] == "pass");
  CHECK_THAT(cases[0]["replay"].get<std::string>(), Mentions("check crashes --plugin"));
}

TEST_CASE("an abort, an exit and a poisoned process each cost one case") {
  const Json cases = report_of("check aborts exits poisons right --threads 1" + unruly())["cases"];
  REQUIRE(cases.size() == 4);
  for (const int i : {0, 1, 2}) CHECK(cases[i]["verdict"] == "error");
  CHECK_THAT(message_of(cases[0]), Mentions("signal 6") && Mentions("the tile is too small"));
  CHECK_THAT(message_of(cases[1]), Mentions("exited with status 0"));
  CHECK(cases[3]["verdict"] == "pass");
}

TEST_CASE("a kernel that forks answers for no other op") {
  const Json cases = report_of("check forks slow_and_wrong right --threads 1" + unruly())["cases"];
  REQUIRE(cases.size() == 3);
  CHECK(cases[0]["verdict"] == "pass");
  CHECK(cases[1]["op"] == "slow_and_wrong");
  CHECK(cases[1]["verdict"] == "fail");
  CHECK(cases[2]["verdict"] == "pass");
}

TEST_CASE("pages that workers share count once") {
  const Scratch scratch;
  std::filesystem::resize_file(scratch.write("shared", ""), 800'000'000);
  const std::string run = "check maps maps_too --threads 2" + unruly();
  CHECK(run_gradcheck(scratch, run + " --max-memory 1.3G").status == 0);
  CHECK_THAT(run_gradcheck(scratch, run + " --max-memory 500M").out, Mentions("out of memory"));
}

TEST_CASE("a plug-in that is written over during a run keeps its code, or stops the run") {
  const auto run = [](const std::string& ops) {
    const Scratch scratch;
    std::filesystem::copy_file(plugin_path("unruly_ops"), scratch.path("ops.so"));
    return run_gradcheck(
        scratch, "check --threads 1 --plugin ops.so " + ops + R"( &
      cd )" + scratch.path("") +
                     "; until [ -s waiting ]; do sleep 0.05; done; : >ops.so; : >go; wait $!");
  };
  const Outcome whole = run("waits right");
  CHECK(whole.status == 0);
  CHECK_THAT(whole.out, Mentions("2 pass"));
  CHECK_THAT(run("waits exits right").out,
             Mentions("ops.so changed during the run") && Mentions("1 pass, 0 fail, 1 error"));
}

TEST_CASE("what a plug-in prints goes to standard error") {
  const Outcome outcome = run_gradcheck("check chatters --json /dev/stdout" + unruly());
  CHECK(outcome.status == 0);
  CHECK(Json::parse(outcome.out)["cases"].size() == 1);
  CHECK(outcome.err.find("}noise") != std::string::npos);
  CHECK_THAT(run_gradcheck("list --names" + unruly()).out,
             Mentions("aborts\n") && !Mentions("loading"));
}

// Signals the command once the kernel hangs and `finished` is out, and then waits for the worker
// and `processes` - 1 of its children to be gone. A shell's background job would ignore SIGINT.
Outcome stop_with(const std::string& signal, const std::string& arguments, int processes,
                  const Scratch& scratch) {
  const std::string script = R"(
    (until [ -s pids ] && grep -q ^pass log; do sleep 0.05; done; sleep 0.5; kill -{0} $(cat own)) &
    PID_FILE=pids sh -c 'echo $$ >own; exec "$@"' sh {1} {2} --threads 2 --json r.json --junit r.xml >log
    status=$?
    for pid in $(cut -d ' ' -f 1-{3} pids); do
      for attempt in $(seq 100); do grep -qs '^State:.[RSD]' /proc/$pid/status && sleep 0.05; done
      grep -s '^State:.[RSD]' /proc/$pid/status
    done
    kill -KILL $(cat pids) 2>/dev/null
    exit $status)";
  return run_shell("cd " + scratch.path("") +
                   fmt::format(fmt::runtime(script), signal, gradcheck_command(),
                               arguments + unruly(), processes));
}

TEST_CASE("an interrupt reports the finished cases as partial, and leaves no process") {
  for (const char* signal : {"INT", "TERM"}) {
    const Scratch scratch;
    const Outcome outcome = stop_with(signal, "check right hangs", 2, scratch);
    CHECK(outcome.status == 3);
    CHECK(outcome.out.empty());
    const Json report = Json::parse(scratch.read("r.json"));
    CHECK(report["partial"] == true);
    REQUIRE(report["cases"].size() == 1);
    CHECK(report["cases"][0]["verdict"] == "pass");
    CHECK_THAT(scratch.read("log"), Mentions("partial"));
    CHECK_THAT(scratch.read("r.xml"), Mentions(R"(type="partial")"));
    CHECK_THAT(run_gradcheck("merge " + scratch.path("r.json")).err, Mentions("is partial"));
  }
}

TEST_CASE("a partial report does not replace its baseline") {
  const Scratch scratch;
  const std::string baseline = R"({"format": 1, "cases": []})";
  scratch.write("r.json", baseline);
  stop_with("TERM", "check right hangs --baseline r.json", 1, scratch);
  CHECK(scratch.read("r.json") == baseline);
  CHECK(Json::parse(scratch.read("r.json.partial"))["partial"] == true);
  CHECK_THAT(scratch.read("log"), Mentions("nothing was compared"));
}

TEST_CASE("a command that is killed takes its workers along, and leaves the old report whole") {
  const Scratch scratch;
  scratch.write("r.json", "last night's");
  CHECK(stop_with("KILL", "check right hangs", 1, scratch).out.empty());
  CHECK(scratch.read("r.json") == "last night's");
}

}  // namespace
}  // namespace gradcheck::testing
