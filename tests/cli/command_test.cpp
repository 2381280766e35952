#include <algorithm>
#include <set>

#include <gradcheck/core/text.hpp>

#include "tests/support/reports.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("the catalogue passes, with one report for any number of threads") {
  const Outcome outcome = run_gradcheck("check");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out,
             Mentions(" 0 fail, 0 error, 0 inconclusive") && !Mentions("\033") && !Mentions("\r"));
  for (const char* selection :
       {"check add max gelu layer_norm attention --dtype f64,bf16 --property all",
        "check softmax --dtype f32,bf16 --shapes 40x2000",
        "check matmul --dtype f32 --shapes 130x40,40x70"}) {
    CHECK(report_of(selection + std::string(" --threads 1")) ==
          report_of(selection + std::string(" --threads 2")));
  }
}

TEST_CASE("a pattern stands for the ops that it matches") {
  const auto ops_of = [](const std::string& words) {
    std::set<std::string> ops;
    const Json report = report_of("check --dtype f32 --device cpu " + words);
    for (const Json& entry : report["cases"]) ops.insert(entry["op"].get<std::string>());
    return ops;
  };
  CHECK(ops_of("'*softmax' 'ta?h'") == std::set<std::string>{"log_softmax", "softmax", "tanh"});
  CHECK(ops_of("'r*'" + with_plugin()) == std::set<std::string>{"right"});
  const Outcome none = run_gradcheck("check 'nothing*'");
  CHECK(none.status == 2);
  CHECK_THAT(none.err, Mentions("matches 'nothing*'"));
}

TEST_CASE("every report gives a known loss") {
  const Scratch scratch;
  for (const std::string command : {"check", "fuzz --cases 5"}) {
    const Outcome outcome =
        run_gradcheck(scratch, command + with_plugin("lossy_op") +
                                   " --dtype f32 --json r.json --junit r.xml --html r.html");
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, Mentions("known loss of 8x: a <fast> tanh"));
    CHECK(Json::parse(scratch.read("r.json"))["cases"][0]["known_loss"] ==
          Json{{"factor", 8}, {"reason", "a <fast> tanh"}});
    CHECK_THAT(scratch.read("r.xml"), Mentions("known loss of 8x: a &lt;fast&gt; tanh"));
    CHECK_THAT(scratch.read("r.html"), Mentions("\"known_loss\"") && !Mentions("<fast>"));
  }
}

TEST_CASE("the report has the fields of format 1") {
  const Scratch scratch;
  CHECK(run_gradcheck(
            "check softmax --dtype f16 --device cpu --shapes 3x4 --attr axis=0 --seed 010 --json " +
            scratch.path("r.json"))
            .status == 0);
  const Json report = Json::parse(scratch.read("r.json"));
  CHECK(report["format"] == 1);
  REQUIRE(report["cases"].size() == 1);
  const Json& entry = report["cases"][0];
  const Json expected =
      Json::parse(R"({"id": "softmax/f16/cpu/3x4/axis=0/seed:10", "op": "softmax", "dtype": "f16",
      "device": "cpu", "probe_device": "cpu", "shapes": [[3, 4]], "attrs": {"axis": 0}, "seed": 10, "verdict": "pass"})");
  for (const auto& [key, value] : expected.items()) CHECK(entry.at(key) == value);
  for (const char* key : {"resolution", "evaluations", "seconds"})
    CHECK(entry.at(key).get<double>() > 0);
  CHECK(entry["properties"][0]["name"] == "NumericalConsistency");
  CHECK(entry["properties"][0]["verdict"] == "pass");
}

TEST_CASE(
    "devices lists the CPU and CUDA, and a case for a missing device says why it is skipped") {
  const Outcome outcome = run_gradcheck("devices");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, Mentions("cpu     available ") && Mentions("\ncuda    "));
  const Json entry =
      report_of("check tanh --dtype f32 --shapes 3 --device cuda:999")["cases"].at(0);
  CHECK(entry["verdict"] == "skipped");
  CHECK(entry["message"] == DeviceTestTarget("cuda:999").reason);
  CHECK(entry["probe_device"].is_null());
  CHECK_THAT(run_gradcheck("device").err, Mentions("did you mean 'devices'"));
}

TEST_CASE("exit statuses") {
  CHECK(run_gradcheck("check right" + with_plugin()).status == 0);
  CHECK(run_gradcheck("check right --dtype f32,f16" + with_plugin()).status == 0);
  CHECK(run_gradcheck("check" + with_plugin()).status == 1);
  CHECK(run_gradcheck("check right throws" + with_plugin()).status == 1);
  CHECK(run_gradcheck("check tanh --property NeverHolds" + with_plugin()).status == 1);
  CHECK(run_gradcheck("check right no_truth" + with_plugin()).status == 3);
  CHECK(run_gradcheck("check right --dtype f16" + with_plugin()).status == 3);
  CHECK(run_gradcheck("check tanh --device cuda:999").status == 3);
  CHECK(run_gradcheck("").status == 2);
}

TEST_CASE("every replay command gives its case again") {
  const Scratch scratch;
  const std::string file = scratch.path("my inputs.safetensors");
  write_safetensors(file, {{"x", Tensor(DType::F32, {2}, {0.5, -1})},
                           {"upstream", Tensor(DType::F32, {2}, {1, 2})}});
  for (const std::string& arguments :
       {"check --shapes 5x3 --seed 3 --preset fast --probe-on-host --property Linearity" +
            with_plugin(),
        "check sum --dtype f16 --attr axes=0,1 --precision real --max-evaluations 99 --property "
        "NeverHolds" +
            with_plugin(),
        "check --inputs " + detail::shell_word(file) + with_plugin()}) {
    const Json report = report_of(arguments);
    REQUIRE(report["cases"].size() > 1);
    for (const Json& entry : report["cases"]) {
      Json again =
          Json::parse(run_shell(entry["replay"].get<std::string>() + " --json -").out)["cases"];
      again.at(0).erase("seconds");
      CHECK(again == Json::array({entry}));
    }
  }
}

TEST_CASE("--inputs gives the kernel the file's values") {
  const Scratch scratch;
  write_safetensors(scratch.path("a"), {{"x", Tensor(DType::F64, {1}, {-3})},
                                        {"upstream", Tensor(DType::F64, {1}, {4})}});
  const Json report = report_of(R"(check "it's \"wrong\"" --dtype f32 --inputs )" +
                                scratch.path("a") + with_plugin());
  const Json& worst = report["cases"][0]["properties"][0]["faults"][0]["worst"][0];
  CHECK(worst["actual"] == -4);
  CHECK(worst["expected"] == 0);
}

TEST_CASE("bad usage gives one line and status 2, before any work") {
  const Scratch scratch;
  const std::string junk = scratch.write("junk", "not tensors, and not a library");
  const std::vector<std::pair<std::string, std::string>> rows{
      {"check tanh sofmax", "unknown op 'sofmax'; did you mean 'softmax'?"},
      {"check matmul --shapes 2x3,4x5",
       "matmul: expected shapes [..., k] and [k, n], got [2, 3] and [4, 5]"},
      {"check tanh --shapes 2,2", "tanh: expected 1 input (x), got 2"},
      {"check tanh --shapes 4294967296x4294967296", "overflows"},
      {"check tanh --shapes 99999999999999999999", "overflows"},
      {"check tanh --shapes 1000000x1000000", "GiB of memory"},
      {"check tanh --shapes 2by3", "expected the form 8x16"},
      {"check --plugin absent.so", "plug-in absent.so: no such file"},
      {"list --plugin " + junk, "cannot load it"},
      {"check tanh --inputs " + junk, "not a safetensors file"},
      {"check tanh --inputs " + junk + " --shapes 2", "excludes"},
      {"check tanh --dtype f33", "unknown dtype"},
      {"check tanh --dtype i32", "expected a floating-point dtype"},
      {"check tanh --device tpu", "unknown device"},
      {"check softmax --attr axsi=1", "did you mean 'axis'"},
      {"check softmax --attr axis", "expected KEY=VALUE"},
      {"check softmax --attr axis=last", "expected an integer"},
      {"check tanh --property linearity", "did you mean 'Linearity'"},
      {"check tanh --preset lax", "unknown preset"},
      {"check tanh --seed -1", "expected a whole number"},
      {"check tanh --threads 100000", "at most 1024 threads"},
      {"check tanh --json " + scratch.path("absent/r.json"), "cannot write"},
      {"check tanh --timeout soon", "such as 30s"},
      {"check tanh --timeout 0", "such as 30s"},
      {"check tanh --max-memory 8", "such as 500M"},
      {"check tanh --shard 0/4", "from 1 to N"},
      {"check tanh --shard 5/4", "from 1 to N"},
      {"check tanh --json - --junit -", "two reports"},
      {"check tanh --html " + scratch.path("absent/r.html"), "cannot write"},
      {"check tanh --baseline " + junk, "not a JSON report"},
      {"check tanh --baseline absent.json",
       "absent.json: No such file or directory; --accept starts"},
      {"check tanh --baseline " + scratch.write("new", R"({"format": 2, "cases": []})"), "upgrade"},
      {"check --plugin ops.py", "pip install"},
      {"fuzz tanh", "needs a limit"},
      {"fuzz tanh --cases 9 --out " + junk, "cannot write in the folder"},
      {"fuzz tanh --cases 9 --property Linear", "unknown property"},
      {"fuzz matmul --cases 9 --shapes 2x3,4x5", "expected shapes [..., k]"},
      {"replay " + junk, "not a safetensors file"},
      {"check tanh --frobnicate", "--frobnicate"},
      {"chekc", "unknown command 'chekc'; did you mean 'check'?"}};
  for (const auto& [arguments, message] : rows) {
    CAPTURE(arguments);
    const Outcome outcome = run_gradcheck(arguments);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(std::ranges::count(outcome.err, '\n') == 1);
    CHECK_THAT(outcome.err, Mentions(message));
  }
}

TEST_CASE("list and help") {
  CHECK_THAT(run_gradcheck("list").out,
             Mentions("softmax(x; axis=-1)") && Mentions("cpu: f64 f32 f16 bf16"));
  CHECK_THAT(run_gradcheck("list" + with_plugin("swiglu_ops")).out,
             Mentions("swiglu_right(gate, up)") && !Mentions("softmax"));
  for (const char* arguments : {"--help", "check --help"}) {
    const Outcome help = run_gradcheck(arguments);
    CHECK(help.status == 0);
    CHECK_THAT(help.out, Mentions("Examples:") && Mentions("Exit status:"));
  }
}

TEST_CASE("a terminal gets colour and a progress bar") {
  const auto on_terminal = [](const std::string& environment) {
    const std::string command = environment + " " + gradcheck_command() + " check tanh";
    return run_shell("script -qec " + detail::shell_word(command) + " /dev/null").out;
  };
  CHECK_THAT(on_terminal("TERM=xterm NO_COLOR="), Mentions("\033[32mpass") && Mentions("[###"));
  CHECK_THAT(on_terminal("TERM=xterm NO_COLOR=1"), !Mentions("\033[32m") && Mentions("[###"));
}

TEST_CASE("the demo's wrong kernel is located") {
  const Outcome outcome = run_gradcheck("check --shapes 8x33,8x33" + with_plugin("swiglu_ops"));
  CHECK_THAT(outcome.out, Mentions("pass    swiglu_right") && Mentions("fail    swiglu_wrong") &&
                              Mentions("gradient of gate") && Mentions(", 32]") &&
                              Mentions("replay: "));
}

TEST_CASE("a built-in op or property gives way to a plug-in's") {
  const Scratch scratch;
  const std::string plugin = with_plugin("built_in_names");
  CHECK_THAT(run_gradcheck("check" + plugin).out,
             Mentions("fail    tanh f32") && Mentions(" 0 pass"));
  CHECK_THAT(run_gradcheck("check sin --property Linearity" + plugin).out, Mentions("user's own"));
  CHECK(run_gradcheck(scratch, "fuzz --cases 20 --max-elements 99 --out corpus" + plugin).status ==
        1);
  CHECK(run_gradcheck(scratch, "replay corpus" + plugin).status == 1);
  CHECK_THAT(run_gradcheck(scratch, "replay corpus").err, Mentions("is not the built-in one"));
}

}  // namespace
}  // namespace gradcheck::testing
