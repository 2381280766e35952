// gradcheck check
#include <algorithm>
#include <set>

#include <gradcheck/cli/console.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/json.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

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

std::vector<GradientTestCase> plan(const Library& library, const CheckOptions& options) {
  const Registry& registry = library.registry;
  const std::vector<std::string> ops = selected_ops(library, options);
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
  for (const std::string& op : ops) {
    if (options.ops.empty() && !registry.op(op).is_differentiable()) continue;
    std::ranges::move(validator.generate_test_cases(op), std::back_inserter(cases));
  }
  return cases;
}

}  // namespace

ExitStatus check(const Library& library, const CheckOptions& options) {
  const std::vector<GradientTestCase> cases = plan(library, options);
  prepare(cases, options);

  Console console(options.has_json_on_output(), options.verbose);
  detail::CaseQueue queue(cases);
  std::vector<Result> results;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    console.show_progress(i, cases.size(),
                          cases[i].operation().name() + " " + to_string(cases[i].dtype()));
    for (Result& result : next_results(queue, options)) {
      console.show_result(result);
      results.push_back(std::move(result));
    }
  }
  console.show_totals(results);
  if (options.json) write_json(to_json(results), options);
  return status_of(results);
}

}  // namespace gradcheck::cli
