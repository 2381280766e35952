// The detection benchmark's flags.
#include <chrono>
#include <iostream>

#include <CLI/CLI.hpp>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/shard.hpp>

#include "benchmarks/detection/benchmarks.hpp"

namespace gradcheck::benchmark {
namespace {

void parse_shard(const std::string& text, Selection& selection) {
  const detail::Shard shard = detail::Shard::parse(text);
  selection.shard = shard.index;
  selection.shard_count = shard.count;
}

CLI::App& add_part(CLI::App& app, const std::string& name, const std::string& help,
                   Selection& selection) {
  CLI::App& part = *app.add_subcommand(name, help);
  part.add_option("ops", selection.ops, "Ops, or for rows parts of labels. Default: all");
  part.add_option_function<std::string>(
      "--dtype",
      [&](const std::string& list) {
        for (const std::string_view dtype : detail::split(list, ","))
          selection.dtypes.push_back(parse_dtype(dtype));
      },
      "Such as f32,bf16. Default: all");
  part.add_option("--seeds", selection.seed_count, "How many. Default: 1, or 100 for seeds")
      ->check(CLI::PositiveNumber);
  part.add_option("--first-seed", selection.first_seed, "Default: 0")
      ->check(CLI::NonNegativeNumber);
  part.add_option_function<std::string>(
      "--shard", [&](const std::string& text) { parse_shard(text, selection); },
      "I/N: the Ith of N parts of the work");
  return part;
}

void add_size_flag(CLI::App& part, Selection& selection) {
  const auto store = [&](const std::string& size) {
    selection.sizes = {size == "small" ? Size::Small : Size::Large};
  };
  part.add_option_function<std::string>("--size", store, "Default: both")
      ->check(CLI::IsMember({"small", "large"}));
}

int run(int argc, char** argv) {
  CLI::App app("Measures which faults gradcheck catches, and which right kernels it blames.");
  app.require_subcommand(1);
  Selection selection;
  bool keeps_f64_backward = false;
  bool prints_reports = false;
  int errors_per_case = 8;

  CLI::App& rows_part = add_part(app, "rows", "Faults that real kernels had", selection);
  add_size_flag(rows_part, selection);
  rows_part.add_flag("-v,--verbose", prints_reports, "Print each case's time and report");
  rows_part.callback([&] { rows(selection, prints_reports); });

  CLI::App& twins_part = add_part(app, "twins", "Each kernel beside faulty twins", selection);
  add_size_flag(twins_part, selection);
  twins_part.add_flag("--f64-backward", keeps_f64_backward, "Let ops keep their right f64 kernels");
  twins_part.callback([&] { twins(selection, keeps_f64_backward); });

  CLI::App& seeds_part = add_part(app, "seeds", "Right kernels on many seeds", selection);
  seeds_part.callback([&] {
    if (seeds_part.count("--seeds") == 0) selection.seed_count = 100;
    seeds(selection);
  });

  CLI::App& resolution_part =
      add_part(app, "resolution", "Errors planted above and below the resolution", selection);
  resolution_part.add_option("--errors", errors_per_case, "Of each size, per case. Default: 8");
  resolution_part.callback([&] { resolution(selection, errors_per_case); });

  add_part(app, "no-reference", "Ops with only their own dtype's kernels", selection).callback([&] {
    no_reference(selection);
  });

  const auto start = std::chrono::steady_clock::now();
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cout << fmt::format("\n{:.1f} s\n", time.count());
  return 0;
}

}  // namespace
}  // namespace gradcheck::benchmark

int main(int argc, char** argv) {
  try {
    return gradcheck::benchmark::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "detection_benchmark: " << error.what() << '\n';
    return 2;
  }
}
