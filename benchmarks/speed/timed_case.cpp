// Checks one op of the catalogue in one dtype, and prints what that cost as JSON.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <gradcheck/op/definition.hpp>

#include "tests/faults/variants.hpp"

namespace gradcheck::benchmark {
namespace {

using Clock = std::chrono::steady_clock;

struct Options {
  std::string op;
  std::string dtype = "f32";
  std::string shapes;
  std::vector<std::pair<std::string, std::string>> attrs;
  std::string fault = "none";
  std::uint64_t seed = 0;
  int repeats = 1;
  bool keeps_f64_kernels = false;
  bool prints_report = false;
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// getrusage would count the peak of the process that started this one.
Index peak_bytes() {
  std::ifstream status("/proc/self/status");
  Index kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return 1024 * kibibytes;
  }
  throw Error("/proc/self/status gives no peak of memory");
}

Op with_timed_reference(const Op& op, std::atomic<double>& seconds) {
  return detail::OpDefinition::changed(op, [&](detail::OpDefinition& definition) {
    definition.reference_in_double = [&seconds, reference = definition.reference_in_double](
                                         auto in, auto out, const Attrs& attrs) {
      const auto start = Clock::now();
      reference(in, out, attrs);
      seconds += seconds_since(start);
    };
  });
}

GradientTestCase case_of(const Options& options, std::atomic<double>& in_reference) {
  const DType dtype = parse_dtype(options.dtype);
  const std::vector<Shape> shapes = parse_shapes(options.shapes);
  Op op = with_timed_reference(options.keeps_f64_kernels
                                   ? catalogue(options.op)
                                   : testing::faults::only_in(catalogue(options.op), dtype),
                               in_reference);
  const Index position = Random(options.seed).below(shapes.front().size(), 0);
  if (options.fault == "element") op = testing::spoiled(op, 0, testing::off_by_rms(position, 1));
  if (options.fault == "scaled") op = testing::spoiled(op, 0, testing::scaled_by(1.01));
  GradientTestCase test_case = GradientTestCase(op, dtype, shapes).with_seed(options.seed);
  for (const auto& [name, value] : options.attrs) test_case = test_case.with_attr(name, value);
  return test_case;
}

nlohmann::json quickest_run(const Options& options) {
  std::atomic<double> in_reference;
  const GradientTestCase test_case = case_of(options, in_reference);
  nlohmann::json best;
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    in_reference = 0;
    const auto start = Clock::now();
    const Result result = test_case.run();
    const double seconds = seconds_since(start);
    if (options.prints_report && repeat == 0) std::cerr << result << '\n';
    if (repeat > 0 && seconds >= best["seconds"]) continue;
    best = {{"verdict", to_string(result.verdict)},
            {"resolution", result.resolution.value_or(0)},
            {"evaluations", result.evaluations},
            {"seconds", seconds},
            {"seconds_in_reference", in_reference.load()}};
  }
  best["peak_bytes"] = peak_bytes();
  return best;
}

int run(int argc, char** argv) {
  CLI::App app("Times one case, on as many threads as OMP_NUM_THREADS says.");
  Options options;
  app.add_option("op", options.op)->required();
  app.add_option("dtype", options.dtype)->required();
  app.add_option("shapes", options.shapes, "Such as 8x16,16")->required();
  app.add_option("--attr", options.attrs, "NAME VALUE");
  app.add_option("--fault", options.fault, "One element off by the rms, or all scaled by 1.01")
      ->check(CLI::IsMember({"none", "element", "scaled"}));
  app.add_flag("--f64-kernels", options.keeps_f64_kernels, "Default: the reference alone");
  app.add_option("--seed", options.seed);
  app.add_option("--repeats", options.repeats, "The quickest counts")->check(CLI::PositiveNumber);
  app.add_flag("-v,--verbose", options.prints_report, "Print the report");
  CLI11_PARSE(app, argc, argv);
  std::cout << quickest_run(options) << '\n';
  return 0;
}

}  // namespace
}  // namespace gradcheck::benchmark

int main(int argc, char** argv) {
  try {
    return gradcheck::benchmark::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "timed_case: " << error.what() << '\n';
    return 2;
  }
}
