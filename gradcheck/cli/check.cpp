// gradcheck check
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/cli/selection.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

std::vector<GradientTestCase> plan(const Library& library, const CheckOptions& options) {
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
  for (const Op& op : ops)
    std::ranges::move(validator.generate_test_cases(op.name()), std::back_inserter(cases));
  return cases;
}

}  // namespace

ExitStatus check(const Library& library, const CheckOptions& options) {
  const std::vector<GradientTestCase> cases = plan(library, options);
  if (options.is_worker) return serve_cases(cases, options);
  const Listing listing = listing_of(cases);
  Reporter reporter(options);
  return reporter.finish(run_listing(listing, options, reporter.console()));
}

}  // namespace gradcheck::cli
