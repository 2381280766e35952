// gradcheck check
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/cli/selection.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/not_run.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

/// With an id, only the cases of its op.
std::vector<GradientTestCase> plan(const Library& library, const CheckOptions& options,
                                   std::optional<std::string_view> id = std::nullopt) {
  const Registry& registry = library.registry;
  const std::vector<Op> ops = ops_to_check(library, options);
  GradientValidator validator = GradientValidator(registry)
                                    .with_dtypes(parse_items(options.dtypes, parse_dtype))
                                    .with_devices(parse_items(options.devices, Device::parse))
                                    .with_seed(options.seed)
                                    .with_config(config_of(options));
  for (const auto& [name, value] : selected_attrs(ops, options))
    validator = validator.with_attr(name, value);
  for (const std::string& shapes : options.shapes)
    validator = validator.with_shapes(parse_shapes(shapes));
  if (options.inputs) validator = validator.with_inputs_file(*options.inputs);
  for (const std::string& name : selected_properties(registry, options))
    validator = validator.with_property(registry.property(name));

  std::vector<GradientTestCase> cases;
  for (const Op& op : options.only ? std::vector{library.op(*options.only)} : ops) {
    if (!id || id->starts_with(op.name() + "/"))
      std::ranges::move(validator.generate_test_cases(op.name()), std::back_inserter(cases));
  }
  return cases;
}

std::string origin_of(const CheckOptions& options) {
  std::string origin = fmt::format("check --seed {}", options.seed);
  for (const std::string& shapes : options.shapes)
    origin += " --shapes " + format_shapes(parse_shapes(shapes));
  for (const std::string& attr : options.attrs) origin += " --attr " + attr;
  return options.inputs ? origin + " --inputs " + *options.inputs : origin;
}

}  // namespace

ExitStatus check(const Library& library, const CheckOptions& options) {
  if (options.is_worker)
    return serve_cases([&](std::string_view id) { return plan(library, options, id); }, options);
  const Listing listing = listing_of(plan(library, options));
  Reporter reporter(options,
                    options.inputs ? std::vector{*options.inputs} : std::vector<std::string>());
  detail::Report report = run_listing(listing, options, reporter.console());
  report.selection = selection_of(library, options, origin_of(options));
  report.selection.conditions = config_flags(options);
  // Another op's part may run them.
  if (!options.only) report.selection.named_properties = named_properties(options);
  detail::find_devices_not_run(report, selected_ops(library, options));
  return reporter.finish(std::move(report));
}

}  // namespace gradcheck::cli
