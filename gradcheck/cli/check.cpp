// gradcheck check
#include <algorithm>
#include <iostream>
#include <set>

#include <omp.h>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/console.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/report/json.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

// The items of flags that may be repeated, or hold lists with commas.
template <class Parse>
auto parse_items(const std::vector<std::string>& flags, const Parse& parse) {
  std::vector<decltype(parse(""))> items;
  for (const std::string& flag : flags) {
    for (const std::string_view item : detail::split(flag, ",")) items.push_back(parse(item));
  }
  return items;
}

GradientCheckConfig config_of(const CheckOptions& options) {
  GradientCheckConfig config = GradientCheckConfig::preset(options.preset);
  if (options.precision) {
    config.precision = *options.precision == "real" ? Precision::Real : Precision::Double;
  }
  config.max_evaluations = options.max_evaluations;
  config.threads = options.threads;
  config.probe_on_host = options.probe_on_host;
  return config;
}

GradientValidator with_attrs(GradientValidator validator, const Registry& registry,
                             const std::vector<std::string>& ops,
                             const std::vector<std::string>& attrs) {
  std::set<std::string> known;
  for (const std::string& op : ops) {
    for (const auto& attr : registry.op(op).default_attrs()) known.insert(attr.first);
  }
  for (const std::string& attr : attrs) {
    const std::size_t equals = attr.find('=');
    if (equals == std::string::npos)
      detail::throw_error("--attr: expected KEY=VALUE, got '{}'", attr);
    const std::string name = attr.substr(0, equals);
    if (!known.contains(name)) {
      throw Error(detail::unknown_name("attribute", name, {known.begin(), known.end()}));
    }
    validator = validator.with_attr(name, attr.substr(equals + 1));
  }
  return validator;
}

// Every case is validated here, so that bad usage shows before any work is done.
std::vector<GradientTestCase> plan(const Library& library, const CheckOptions& options) {
  const Registry& registry = library.registry;
  const std::vector<std::string>& ops = options.ops.empty() ? library.default_ops : options.ops;
  GradientValidator validator =
      with_attrs(GradientValidator(registry), registry, ops, options.attrs)
          .with_dtypes(parse_items(options.dtypes, parse_dtype))
          .with_devices(parse_items(options.devices, Device::parse))
          .with_seed(options.seed)
          .with_config(config_of(options));
  for (const std::string& shapes : options.shapes)
    validator = validator.with_shapes(parse_shapes(shapes));
  if (options.inputs) validator = validator.with_inputs_file(*options.inputs);
  const auto text = [](std::string_view item) { return std::string(item); };
  for (const std::string& item : parse_items(options.properties, text)) {
    for (const std::string& name : item == "all" ? registry.property_names() : std::vector{item}) {
      validator = validator.with_property(registry.property(name));
    }
  }

  std::vector<GradientTestCase> cases;
  std::set<std::string> planned;
  for (const std::string& op : ops) {
    if (!planned.insert(op).second) continue;
    if (options.ops.empty() && !registry.op(op).is_differentiable()) continue;
    std::ranges::move(validator.generate_test_cases(op), std::back_inserter(cases));
  }
  for (const GradientTestCase& test_case : cases) test_case.validate();
  return cases;
}

// Makes the replay command work where the program is not on the PATH.
void name_program(Result& result, const std::string& program) {
  constexpr std::string_view kName = "gradcheck";
  if (result.replay.starts_with(kName))
    result.replay.replace(0, kName.size(), detail::shell_word(program));
}

ExitStatus status_of(Verdict verdict) {
  if (verdict == Verdict::Pass) return kPassed;
  return verdict >= Verdict::Fail ? kFailed : kUndecided;
}

}  // namespace

ExitStatus check(const Library& library, const CheckOptions& options) {
  const std::vector<GradientTestCase> cases = plan(library, options);
  if (options.threads > 0) omp_set_num_threads(options.threads);  // For the kernels too.
  const bool json_on_output = options.json == "-";
  if (options.json && !json_on_output) detail::AtomicFile::require_writable(*options.json);

  Console console(json_on_output, options.verbose);
  std::vector<Result> results;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    console.show_progress(i, cases.size(),
                          cases[i].operation().name() + " " + to_string(cases[i].dtype()));
    for (Result& result : cases[i].run_on_each_device()) {
      name_program(result, options.program);
      console.show_result(result);
      results.push_back(std::move(result));
    }
  }
  console.show_totals(results);

  if (json_on_output) {
    std::cout << to_json(results);
  } else if (options.json) {
    const std::string text = to_json(results);
    detail::AtomicFile file(*options.json);
    file.write(std::as_bytes(std::span(text)));
    file.commit();
  }
  return status_of(overall_verdict(results));
}

}  // namespace gradcheck::cli
