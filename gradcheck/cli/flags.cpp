// The command's flags.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <sstream>

#include <CLI/CLI.hpp>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/core/version.hpp>
#include <gradcheck/runner/serve.hpp>

namespace gradcheck::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  gradcheck check                                   every op of the catalogue
  gradcheck check softmax --dtype f32,bf16 --shapes 1024x1024
  gradcheck check layer_norm --shapes 8x16,16,16 --attr eps=1e-6 --property Linearity
  gradcheck check --device cuda --property DeviceConsistency
  gradcheck check --plugin ./libmy_ops.so --json report.json
  gradcheck check my_op --plugin ./libmy_ops.so --inputs batch.safetensors
  gradcheck coverage --plugin ./libmy_ops.so        which kernels exist, and pass
  gradcheck fuzz --plugin ./libmy_ops.so --time 1m --out failures
  gradcheck replay failures --plugin ./libmy_ops.so
  gradcheck audit train.py --lr 3e-4                the custom ops of a training step
  gradcheck check --shard 1/4 --json 1.json
  gradcheck merge [1-4].json --baseline last-night.json --html report.html
  gradcheck diff ours.npy theirs.npy --rtol 1e-2
  gradcheck manifest check ./checkpoint manifest.json

Exit status:
  0  all passed, skips aside
  1  a failure, an error or a finding; with --baseline, only what got worse
  2  bad usage, or an unreadable input
  3  nothing failed, but a case was inconclusive or is gone, something that was named did not run,
     the run was stopped, or nothing was checked)";

// Each use of the flag takes one value, so that op names may follow it.
CLI::Option* add_repeatable(CLI::App& command, const std::string& flag,
                            std::vector<std::string>& values, const std::string& type,
                            const std::string& help) {
  return command.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
}

// CLI11 alone would wrap a negative number around, and read 010 as octal.
template <class Number, class Target>
void add_count(CLI::App& command, const std::string& flag, Target& target,
               const std::string& help) {
  const auto store = [flag, &target](const std::string& text) {
    const auto value = detail::parse_number<Number>(text);
    if (!value || text.starts_with('-')) {
      throw CLI::ValidationError(flag, "expected a whole number, got '" + text + "'");
    }
    const Number count = *value;
    target = count;
  };
  command.add_option_function<std::string>(flag, store, help)->type_name("N");
}

using Units = std::map<std::string, double>;

// A number above 0, and a unit.
void add_amount(CLI::App& command, const std::string& flag, std::optional<double>& target,
                const Units& units, const std::string& example, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto unit = units.find(CLI::detail::to_lower(CLI::detail::trim_copy(text.substr(end))));
    const double number = detail::parse_number<double>(text.substr(0, end)).value_or(0);
    if (unit == units.end() || number <= 0)
      throw CLI::ValidationError(flag,
                                 "expected an amount such as " + example + ", got '" + text + "'");
    target = number * unit->second;
  };
  command.add_option_function<std::string>(flag, store, help)->type_name(example);
}

void add_time(CLI::App& command, const std::string& flag, std::optional<double>& seconds,
              const std::string& help) {
  add_amount(command, flag, seconds,
             {{"ms", 1e-3}, {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}}, "30s|10m|2h",
             help);
}

void add_bytes(CLI::App& command, const std::string& flag, std::optional<double>& bytes,
               const std::string& help) {
  Units units;
  for (const std::string suffix : {"", "b", "ib"})
    units.insert({{"m" + suffix, 0x1p20}, {"g" + suffix, 0x1p30}, {"t" + suffix, 0x1p40}});
  add_amount(command, flag, bytes, units, "500M|8G", help);
}

void add_json_flag(CLI::App& command, ReportOptions& options) {
  command.add_option("--json", options.json, "Write a report; - is standard output")
      ->type_name("FILE");
}

void add_report_flags(CLI::App& command, ReportOptions& options) {
  add_json_flag(command, options);
  command.add_option("--junit", options.junit, "Write JUnit XML")->type_name("FILE");
  command.add_option("--html", options.html, "Write one self-contained page")->type_name("FILE");
  command.add_option("--baseline", options.baseline, "Compare with an earlier JSON report")
      ->type_name("REPORT");
  command.add_flag("--accept", options.accept, "Renew the baseline, even if the run got worse")
      ->needs("--baseline");
  command.add_flag("-v,--verbose", options.verbose, "Show more of the cases that pass");
}

void add_worker_flags(CLI::App& command, RunOptions& options, const std::string& default_timeout) {
  add_count<int>(command, "--threads", options.threads, "Default: every core");
  add_time(command, "--timeout", options.timeout, "For each case. Default: " + default_timeout);
  add_bytes(command, "--max-memory", options.max_memory,
            "For all workers together. Default: 3/4 of the machine's");
}

void add_run_id_flag(CLI::App& command, RunOptions& options) {
  command
      .add_option("--run-id", options.run_id,
                  "Lets merge tell this run's shards from another night's")
      ->type_name("TEXT");
}

void add_shard_flags(CLI::App& command, RunOptions& options) {
  const auto store = [&options](const std::string& text) {
    options.shard = detail::Shard::parse(text);
  };
  command.add_option_function<std::string>("--shard", store, "Do the Ith of N parts of the work")
      ->type_name("I/N");
  add_run_id_flag(command, options);
}

void add_selection_flags(CLI::App& command, RunOptions& options,
                         const std::string& default_columns) {
  command
      .add_option(
          "ops", options.ops,
          "Names, or patterns such as '*norm'. Default: every op, of the plug-in if there is one")
      ->type_name("OP");
  add_repeatable(command, "--dtype", options.dtypes, "LIST",
                 "f64, f32, f16, bf16, f8_e4m3, f8_e5m2, c128, c64. Default: " + default_columns);
  add_repeatable(command, "--device", options.devices, "LIST",
                 "cpu, cuda, cuda:N, gpu. Default: " + default_columns);
  add_count<std::uint64_t>(command, "--seed", options.seed, "Default: 0");
}

void add_case_flags(CLI::App& command, CheckOptions& options, const std::string& default_shapes) {
  add_selection_flags(command, options, "each that has a kernel");
  add_repeatable(command, "--shapes", options.shapes, "SHAPES",
                 "One per input, as in 8x16,16,scalar. Default: " + default_shapes);
  add_repeatable(command, "--attr", options.attrs, "KEY=VALUE", "Set an attribute");
  add_repeatable(command, "--property", options.properties, "NAME",
                 "Also check this property, or all. docs/reference/cases.md lists them");
  command.add_option("--preset", options.preset, "default, strict, relaxed or fast")
      ->type_name("NAME");
  command.add_option("--precision", options.precision, "Difference in this type only")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"double", "real"}));
  add_count<Index>(command, "--max-evaluations", options.max_evaluations,
                   "The most forward calls per case");
  command.add_option("--max-resolution", options.max_resolution,
                     "A pass at a coarser resolution is inconclusive");
  command.add_flag("--probe-on-host", options.probe_on_host,
                   "Take differences on the host, even if the op has an f64 forward on the GPU");
}

void add_fuzz_flags(CLI::App& command, FuzzOptions& options) {
  add_time(command, "--time", options.time, "Stop after this long");
  add_count<Index>(command, "--cases", options.cases,
                   "Stop after this many, over all ops and dtypes");
  command.add_option("--out", options.out, "Where failures are saved. Default: " + options.out)
      ->type_name("DIR");
  add_count<Index>(command, "--max-elements", options.max_elements,
                   "Of a case's inputs and outputs. Default: 524288");
  command
      .add_option("--magnitude", options.magnitude,
                  "About how large inputs get, and how small. Default: 65536, or a domain's bounds")
      ->type_name("X")
      ->check(CLI::Range(1.0, 1e308));
  add_case_flags(command, options, "drawn");
}

CLI::App& add_audit_command(CLI::App& app, ScriptAudit& request, RunOptions& options) {
  CLI::App& command =
      *app.add_subcommand("audit", "Check the custom ops of a PyTorch script's first steps");
  command.positionals_at_end();
  command.add_option("script", request.command, "The script, and then its own arguments")
      ->type_name("FILE [ARG...]")
      ->required();
  add_count<Index>(command, "--steps", request.steps, "Backward passes to record. Default: 1");
  add_repeatable(command, "--skip", request.skip, "OP", "Leave out this op, or a pattern of ops");
  command.add_flag("--builtin", request.builtin, "Check PyTorch's own functions too");
  command.add_option("--out", request.out, "Where failures are saved. Default: " + request.out)
      ->type_name("DIR");
  add_count<std::uint64_t>(command, "--seed", options.seed, "Of the checks. Default: 0");
  add_time(command, "--timeout", options.timeout, "For each check. Default: 10m");
  add_bytes(command, "--max-memory", options.max_memory, "For the recorded tensors. Default: 4G");
  add_run_id_flag(command, options);
  add_report_flags(command, options);
  command.footer("Example:\n  gradcheck audit --steps 2 --json audit.json train.py --lr 3e-4");
  return command;
}

CLI::App& add_diff_command(CLI::App& app, DiffOptions& options) {
  CLI::App& command = *app.add_subcommand("diff", "Compare the tensors of two files");
  command
      .add_option("actual", options.actual,
                  "Headerless f32, .npy, or a safetensors file, index or folder")
      ->type_name("FILE")
      ->required();
  command.add_option("expected", options.expected, "Likewise")->type_name("FILE")->required();
  Tolerance& tolerance = options.tolerance;
  const auto add_number = [&](const std::string& flag, const std::function<void(double)>& store,
                              const std::string& help) {
    const auto read = [=](const std::string& text) {
      const auto value = detail::parse_number<double>(text);
      if (!value)
        throw CLI::ValidationError(flag, "expected a number such as 1e-3, got '" + text + "'");
      store(*value);
    };
    return command.add_option_function<std::string>(flag, read, help)->type_name("X");
  };
  add_number(
      "--rtol", [&](double value) { tolerance.rtol = value; },
      "Default: by the narrower dtype, as 1e-4 for f32");
  add_number(
      "--atol", [&](double value) { tolerance.atol = value; },
      "Default: by that, and the size of the expected values");
  const auto store_threshold = [&](double value) {
    tolerance.rtol = 0;
    tolerance.atol = value;
  };
  add_number("--threshold", store_threshold, "The same as --atol X --rtol 0")
      ->excludes("--rtol", "--atol");
  command.add_flag("--equal-nan", tolerance.equal_nan, "Let a NaN match a NaN");
  command.add_option("--tensor", options.tensor, "Only this one of a safetensors file")
      ->type_name("NAME");
  command.footer(
      "Close means |actual - expected| <= atol + rtol * |expected|. Integers must be equal.");
  return command;
}

CLI::App& add_manifest_command(CLI::App& app, ManifestOptions& options) {
  CLI::App& command =
      *app.add_subcommand("manifest", "List or audit the names, shapes and dtypes of a checkpoint");
  command.require_subcommand(1)->footer(
      "Examples:\n  gradcheck manifest write ./checkpoint -o manifest.json\n"
      "  gradcheck manifest check ./checkpoint manifest.json --allow-extra '*.inv_freq'");
  CLI::App& write = *command.add_subcommand("write", "List what a checkpoint holds");
  CLI::App& check =
      *command.add_subcommand("check", "Show each way in which it departs from a manifest");
  for (CLI::App* each : {&write, &check}) {
    each->add_option("checkpoint", options.checkpoint,
                     "A safetensors file, an index.json or a folder")
        ->type_name("PATH")
        ->required();
    add_repeatable(*each, "--allow-extra", options.allowed_extra, "PATTERN",
                   "Allow other tensors whose names match");
  }
  write.add_option("-o,--out", options.manifest, "- is standard output")
      ->type_name("MANIFEST")
      ->required();
  check.add_option("manifest", options.manifest, "As `manifest write` gives it")
      ->type_name("FILE")
      ->required();
  return command;
}

constexpr const char* kWorkerFlag = "--worker";

int parse_and_run(std::vector<std::string> arguments, const Host& host) {
  FuzzOptions options;
  options.program = host.program;
  options.is_worker = !arguments.empty() && arguments.front() == kWorkerFlag;
  if (options.is_worker) {
    detail::become_worker();
    arguments.erase(arguments.begin());
  }
  options.worker_command = host.command;
  options.worker_command.emplace_back(kWorkerFlag);
  std::ranges::copy(arguments, std::back_inserter(options.worker_command));

  CLI::App app(
      "Tells whether a backward kernel is right, in the dtype and at the size that it ships in.",
      "gradcheck");
  app.footer(kExamples);
  app.set_version_flag("--version", "gradcheck " + version());
  CLI::App& list_command = *app.add_subcommand("list", "List ops and their kernels");
  CLI::App& check_command =
      *app.add_subcommand("check", "Check backward kernels against finite differences");
  CLI::App& fuzz_command =
      *app.add_subcommand("fuzz", "Search for the inputs that break a kernel, and shrink them");
  CLI::App& replay_command = *app.add_subcommand("replay", "Run the cases that fuzz has saved");
  CLI::App& merge_command = *app.add_subcommand("merge", "Join the JSON reports of a run's shards");
  CLI::App& coverage_command = *app.add_subcommand(
      "coverage", "Show which dtypes and devices each op has a kernel for that passes");
  CLI::App& devices_command =
      *app.add_subcommand("devices", "List the devices, and why any is not available");
  ScriptAudit script;
  const CLI::App& audit_command = add_audit_command(app, script, options);
  DiffOptions diff_options;
  const CLI::App& diff_command = add_diff_command(app, diff_options);
  ManifestOptions manifest_options;
  const CLI::App& manifest_command = add_manifest_command(app, manifest_options);
  devices_command.footer("");
  list_command.footer("Example:\n  gradcheck list --plugin ./libmy_ops.so");
  app.require_subcommand(0, 1);

  std::vector<std::string> plugins;
  for (CLI::App* command :
       {&list_command, &check_command, &fuzz_command, &replay_command, &coverage_command})
    add_repeatable(*command, "--plugin", plugins, "LIB",
                   "Load ops from a shared library, or a Python file");
  bool names_only = false;
  list_command.add_flag("--names", names_only, "Only the names, one to a line");
  add_case_flags(check_command, options, "the op's examples");
  check_command
      .add_option("--inputs", options.inputs,
                  "A safetensors file of inputs, and optionally 'upstream'")
      ->type_name("FILE")
      ->excludes("--shapes");
  check_command.add_option("--only", options.only, "Do this op's part of the run, as CTest does")
      ->type_name("OP")
      ->excludes("ops");
  add_fuzz_flags(fuzz_command, options);
  std::vector<std::string> paths;
  replay_command.add_option("files", paths, "Replay files, or folders of them")
      ->type_name("PATH")
      ->required();
  for (CLI::App* command : {&check_command, &fuzz_command, &replay_command}) {
    add_worker_flags(*command, options, command == &fuzz_command ? "60s" : "10m");
    add_shard_flags(*command, options);
    add_report_flags(*command, options);
  }
  merge_command.add_option("reports", paths, "One for each shard")->type_name("REPORT")->required();
  add_report_flags(merge_command, options);
  add_selection_flags(coverage_command, options, "every kind");
  add_worker_flags(coverage_command, options, "10m");
  add_json_flag(coverage_command, options);

  std::vector<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (!arguments.empty() && !arguments[0].starts_with('-') &&
      std::ranges::count(commands, arguments[0]) == 0)
    throw Error(detail::unknown_name("command", arguments[0], commands));
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    std::ostringstream text;
    app.exit(help, text);
    print(text.str());
    return kPassed;
  }
  own_output();  // Before a plug-in can print.
  options.plugins = PluginFiles(plugins);
  const auto library = [&] { return Library(plugins, host); };
  if (list_command.parsed()) return list(library(), names_only);
  if (devices_command.parsed()) return devices();
  if (check_command.parsed()) return check(library(), options);
  if (fuzz_command.parsed()) return fuzz(library(), options);
  if (replay_command.parsed()) return replay(library(), paths, options);
  if (audit_command.parsed()) return audit(script, options, host);
  if (merge_command.parsed()) return merge(paths, options);
  if (coverage_command.parsed()) return coverage(library(), options);
  if (diff_command.parsed()) return diff(diff_options);
  if (manifest_command.parsed())
    return (manifest_command.got_subcommand("write") ? write_manifest
                                                     : check_manifest)(manifest_options);
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace

int run(std::vector<std::string> arguments, const Host& host) {
  try {
    const int status = parse_and_run(std::move(arguments), host);
    if (status == kPassed && std::ferror(own_output()) != 0)
      throw Error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kBadUsage;
  }
}

}  // namespace gradcheck::cli
