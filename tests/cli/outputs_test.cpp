#include <array>
#include <filesystem>

#include <gradcheck/core/text.hpp>

#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

namespace fs = std::filesystem;

TEST_CASE("no report replaces a file that the run reads, by any of its names") {
  const Scratch scratch;
  write_safetensors(scratch.path("inputs"), {{"x", Tensor(DType::F32, {2}, {0.5, -1})}});
  fs::copy_file(plugin_path("assorted_ops"), scratch.path("ops.so"));
  fs::create_symlink("inputs", scratch.path("soft"));
  fs::create_hard_link(scratch.path("inputs"), scratch.path("hard"));
  run_gradcheck(scratch, "check tanh --json old.json");
  run_gradcheck(scratch, "fuzz throws --cases 9 --plugin ops.so --out corpus");
  const std::string replay = fs::directory_iterator(scratch.path("corpus"))->path();
  for (const auto& [run, file] : std::vector<std::pair<std::string, std::string>>{
           {"check tanh --inputs inputs --json", "./inputs"},
           {"check tanh --inputs inputs --junit", "soft"},
           {"check tanh --inputs inputs --html", "hard"},
           {"replay corpus --plugin ops.so --json", replay},
           {"check right --plugin ops.so --json", "ops.so"},
           {"check tanh --baseline old.json --junit", "old.json"},
           {"check tanh --baseline old.json --html", "old.json"},
           {"merge old.json --html", "old.json"}}) {
    CAPTURE(run);
    const std::string before = scratch.read(file);
    const Outcome outcome = run_gradcheck(scratch, run + " " + detail::shell_word(file));
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, Mentions("the run reads"));
    CHECK((scratch.read(file) == before));
  }
}

TEST_CASE("a report that cannot be written costs no other") {
  const Scratch scratch;
  const Outcome outcome =
      run_gradcheck(scratch, "check tanh --json /dev/full --junit r.xml --html r.html");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Mentions("cannot write /dev/full"));
  CHECK_THAT(outcome.out, Mentions(" 0 fail"));
  CHECK_THAT(scratch.read("r.xml"), Mentions("</testsuites>"));
  CHECK_THAT(scratch.read("r.html"), Mentions("tanh/f32"));
}

TEST_CASE("a replaced file keeps its mode and the links to it") {
  const Scratch scratch;
  const fs::perms mode = fs::perms::owner_all | fs::perms::group_write;
  fs::permissions(scratch.write("r.json", "old"), mode);
  fs::create_symlink("r.json", scratch.path("latest"));
  fs::create_symlink("r.xml", scratch.path("dangling"));
  CHECK(run_gradcheck(scratch, "check tanh --json latest --junit dangling").status == 0);
  CHECK(fs::status(scratch.path("r.json")).permissions() == mode);
  CHECK_THAT(scratch.read("r.json"), Mentions("tanh/f32"));
  CHECK_THAT(scratch.read("r.xml"), Mentions("tanh/f32"));
}

TEST_CASE("a report on standard error is added to the log that the shell has opened") {
  const Scratch scratch;
  scratch.write("log", "yesterday\n");
  run_gradcheck(scratch, "check tanh --json /dev/stderr 2>>log");
  CHECK_THAT(scratch.read("log"), Mentions("yesterday\n{"));
}

TEST_CASE("no control character of a name or a message reaches the terminal") {
  const std::string name = detail::shell_word("\033[2J\xc2\x9b");
  const std::string plugin = with_plugin("unruly_ops");
  const Scratch scratch;
  const std::array runs{
      "list" + plugin,          "list --names" + plugin,     "check " + name,
      "check " + name + plugin, "coverage " + name + plugin, "fuzz --cases 5 " + name + plugin};
  for (const std::string& run : runs) {
    const Outcome outcome = run_gradcheck(scratch, run);
    CHECK_THAT(outcome.out + outcome.err,
               Mentions(R"(\x1b[2J)") && !Mentions("\033") && !Mentions("\x9b") && !Mentions("\a"));
  }
  const Json entry = report_of("check " + name + plugin)["cases"].at(0);
  CHECK_THAT(run_shell(entry["replay"]).out, Mentions("1 error"));
}

}  // namespace
}  // namespace gradcheck::testing
