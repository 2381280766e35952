// The command's flags.
#include <algorithm>
#include <iostream>

#include <CLI/CLI.hpp>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>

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

Exit status:
  0  all passed, skips aside
  1  a failure or an error
  2  bad usage, or an unreadable input
  3  nothing failed, but something was inconclusive or nothing was checked)";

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

void add_run_flags(CLI::App& command, RunOptions& options, const std::string& default_columns) {
  command.add_option("ops", options.ops, "Default: every op, of the plug-in if there is one")
      ->type_name("OP");
  add_repeatable(command, "--dtype", options.dtypes, "LIST",
                 "f64, f32, f16, bf16, c128, c64. Default: " + default_columns);
  add_repeatable(command, "--device", options.devices, "LIST",
                 "cpu, cuda, cuda:N, gpu. Default: " + default_columns);
  add_count<std::uint64_t>(command, "--seed", options.seed, "Default: 0");
  add_count<int>(command, "--threads", options.threads, "Default: every core");
  command.add_option("--json", options.json, "Write a report; - is standard output")
      ->type_name("FILE");
}

void add_check_flags(CLI::App& command, CheckOptions& options) {
  add_run_flags(command, options, "each that has a kernel");
  CLI::Option* const shapes =
      add_repeatable(command, "--shapes", options.shapes, "SHAPES",
                     "One per input, as in 8x16,16,scalar. Default: the op's examples");
  command
      .add_option("--inputs", options.inputs,
                  "A safetensors file of inputs, and optionally 'upstream'")
      ->type_name("FILE")
      ->excludes(shapes);
  add_repeatable(command, "--attr", options.attrs, "KEY=VALUE", "Set an attribute");
  add_repeatable(command, "--property", options.properties, "NAME",
                 "Also check this property, or all. docs/cases.md lists them");
  command.add_option("--preset", options.preset, "default, strict, relaxed or fast")
      ->type_name("NAME");
  command.add_option("--precision", options.precision, "Difference in this type only")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"double", "real"}));
  add_count<Index>(command, "--max-evaluations", options.max_evaluations,
                   "The most forward calls per case");
  command.add_flag("--probe-on-host", options.probe_on_host,
                   "Take differences on the host, even if the op has an f64 forward on the GPU");
  command.add_flag("-v,--verbose", options.verbose, "Show each property of a passing case too");
}

int run(int argc, char** argv) {
  CLI::App app(
      "Tells whether a backward kernel is right, in the dtype and at the size that it ships in.",
      "gradcheck");
  app.footer(kExamples);
  CLI::App& list_command = *app.add_subcommand("list", "List ops and their kernels");
  CLI::App& check_command =
      *app.add_subcommand("check", "Check backward kernels against finite differences");
  CLI::App& coverage_command = *app.add_subcommand(
      "coverage", "Show which dtypes and devices each op has a kernel for that passes");
  CLI::App& devices_command =
      *app.add_subcommand("devices", "List the devices, and why any is not available");
  devices_command.footer("");
  list_command.footer("Example:\n  gradcheck list --plugin ./libmy_ops.so");
  app.require_subcommand(0, 1);

  std::vector<std::string> plugins;
  for (CLI::App* command : {&list_command, &check_command, &coverage_command}) {
    add_repeatable(*command, "--plugin", plugins, "LIB", "Load ops from a shared library");
  }
  CheckOptions options;
  options.program = argv[0];
  add_check_flags(check_command, options);
  add_run_flags(coverage_command, options, "every kind");

  std::vector<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (argc > 1 && argv[1][0] != '-' && std::ranges::count(commands, argv[1]) == 0) {
    throw Error(detail::unknown_name("command", argv[1], commands));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  }
  if (list_command.parsed()) return list(Library(plugins));
  if (devices_command.parsed()) return devices();
  if (check_command.parsed()) return check(Library(plugins), options);
  if (coverage_command.parsed()) return coverage(Library(plugins), options);
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace
}  // namespace gradcheck::cli

int main(int argc, char** argv) {
  try {
    return gradcheck::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "gradcheck: " << error.what() << '\n';
    return gradcheck::cli::kBadUsage;
  }
}
