#include <algorithm>

#include <nlohmann/json.hpp>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Outcome coverage(const std::string& arguments) {
  return run_gradcheck("coverage " + arguments + " --plugin " +
                       detail::shell_word(plugin_path("uneven_ops")));
}

TEST_CASE("coverage tells the five kinds of entry apart") {
  const Outcome outcome = coverage("--device cpu,cuda:999");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Mentions(R"(
               | cpu                            | cuda:999
               | f64  f32  f16  bf16 c128 c64   | f64  f32  f16  bf16 c128 c64
comparison     | n/a  n/a  n/a  n/a  n/a  n/a   | n/a  n/a  n/a  n/a  n/a  n/a
constant       | -    ?    -    -    n/a  n/a   | -    -    -    -    n/a  n/a
f16_too        | -    ok   PART -    n/a  n/a   | -    -    -    -    n/a  n/a
f32_only       | -    ok   -    -    n/a  n/a   | -    -    -    -    n/a  n/a
gpu_only       | -    -    -    -    n/a  n/a   | -    ?    -    -    n/a  n/a
no_kernels     | -    -    -    -    -    -     | -    -    -    -    -    -
wrong_in_bf16  | -    ok   -    PART n/a  n/a   | -    -    -    -    n/a  n/a
)"));
  for (const std::string& line :
       std::vector<std::string>{"3 implemented", "2 partial", "2 unchecked",
                                "wrong_in_bf16/bf16/cpu/67/seed:0\n    NumericalConsistency: fail",
                                "f16_too/f16/cpu/67/seed:0\n    NotInF16: inconclusive\n",
                                "cuda:999, 1 kernel: " + DeviceTestTarget("cuda:999").reason,
                                "constant on cpu, 1 kernel: no input gets a gradient",
                                "f32_only from NotInF16: it has no f16 kernel"}) {
    CHECK_THAT(outcome.out, Mentions(line));
  }
}

TEST_CASE("coverage's exit status is that of its checks") {
  CHECK(coverage("f32_only no_kernels comparison").status == 0);
  CHECK(coverage("wrong_in_bf16 --dtype f32").status == 0);
  CHECK(coverage("wrong_in_bf16").status == 1);
  CHECK(coverage("f16_too").status == 3);
  CHECK(coverage("no_kernels").status == 3);
  CHECK(coverage("gpu_only --device cuda:999").status == 3);
  for (const char* arguments : {"f32_onyl", "--dtype i32", "--device tpu", "--shapes 3",
                                "--threads 100000", "--json absent/report.json"}) {
    CAPTURE(arguments);
    const Outcome outcome = coverage(arguments);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
  }
}

TEST_CASE("coverage's report has each entry, each exemption and the cases") {
  using Json = nlohmann::json;
  const Outcome outcome =
      coverage("f32_only f16_too f32_only --dtype f16,f32,f16 --device cpu --seed 5 --json -");
  const Json report = Json::parse(outcome.out);
  CHECK(report["format"] == 1);
  CHECK(report["cases"].size() == 9);
  CHECK(report["cases"][0]["properties"].size() == Registry::builtin().property_names().size() + 1);
  REQUIRE(report["coverage"].size() == 4);
  CHECK(report["coverage"][1] == Json::parse(R"({"op": "f32_only", "dtype": "f32", "device": "cpu",
                                                 "status": "implemented", "reason": ""})"));
  CHECK(report["coverage"][0]["status"] == "missing");
  CHECK(report["coverage"][2]["status"] == "partial");
  CHECK_THAT(report["coverage"][2]["reason"].get<std::string>(),
             Mentions("f16_too/f16/cpu/67/seed:5: NotInF16: inconclusive"));
  CHECK(report["exemptions"] == Json::parse(R"([{"op": "f32_only", "property": "NotInF16",
                                                 "reason": "it has no f16 kernel"}])"));
  CHECK_THAT(outcome.err, Mentions("f16_too   | PART ok\n"));
}

TEST_CASE("the catalogue's table has a line for each op, and fits in 100 columns") {
  // No case runs on these devices, which keeps the test short.
  const std::string text = run_gradcheck("coverage --device cuda:998,cuda:999").out;
  for (const std::string& op : Registry::builtin().op_names())
    CHECK_THAT(text, Mentions("\n" + op + " "));
  for (const std::string_view line : detail::split(text, "\n")) {
    if (line.find('|') != std::string_view::npos) CHECK(line.size() <= 100);
  }
  CHECK_THAT(text, Mentions(" 0 implemented"));
  CHECK_THAT(run_gradcheck("coverage add --device cpu").out, Mentions("add  | ok   ok   ok   ok"));
}

}  // namespace
}  // namespace gradcheck::testing
