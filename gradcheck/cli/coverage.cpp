// gradcheck coverage
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/cli/selection.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/coverage.hpp>
#include <gradcheck/report/not_run.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

detail::CoverageScope scope_of(const Library& library, const RunOptions& options) {
  detail::CoverageScope scope{selected_ops(library, options),
                              parse_items(options.dtypes, parse_dtype),
                              parse_items(options.devices, Device::parse)};
  for (const DType dtype : scope.dtypes) {
    if (!is_float(real_dtype(dtype)))
      detail::throw_error("--dtype: expected a floating-point dtype, got {}", to_string(dtype));
  }
  if (scope.dtypes.empty()) {
    scope.dtypes = float_dtypes();
    std::ranges::copy_if(float8_dtypes(), std::back_inserter(scope.dtypes), [&](DType dtype) {
      return std::ranges::any_of(scope.ops,
                                 [&](const Op& op) { return !op.devices(dtype).empty(); });
    });
    std::ranges::copy(complex_dtypes(), std::back_inserter(scope.dtypes));
  }
  if (scope.devices.empty()) scope.devices = {Device::cpu(), Device::cuda()};
  return scope;
}

/// Each example of each kernel, with every property.
std::vector<GradientTestCase> plan_coverage(const Registry& registry,
                                            const detail::CoverageScope& scope,
                                            const RunOptions& options) {
  GradientValidator validator =
      GradientValidator(registry).with_seed(options.seed).with_config({.threads = options.threads});
  for (const std::string& name : registry.property_names())
    validator = validator.with_property(registry.property(name));

  std::vector<GradientTestCase> cases;
  for (const Device device : scope.devices) {
    for (const DType dtype : scope.dtypes) {
      const GradientValidator column = validator.with_dtypes({dtype}).with_devices({device});
      for (const Op& op : scope.ops) {
        if (detail::declared_support(op, dtype, device) != detail::Support::Unchecked) continue;
        std::ranges::move(column.generate_test_cases(op.name()), std::back_inserter(cases));
      }
    }
  }
  return cases;
}

}  // namespace

ExitStatus coverage(const Library& library, const RunOptions& options) {
  const detail::CoverageScope scope = scope_of(library, options);
  const std::vector<GradientTestCase> cases = plan_coverage(library.registry, scope, options);
  if (options.is_worker)
    return serve_cases([&](std::string_view) -> const auto& { return cases; }, options);
  const Listing listing = listing_of(cases);
  Reporter reporter(options);
  detail::Report report = run_listing(listing, options, reporter.console(), false);
  report.selection = selection_of(library, options, fmt::format("check --seed {}", options.seed));
  report.selection.conditions = config_flags({});
  detail::find_devices_not_run(report, scope.ops);
  // In a partial table, a kernel with cases left would pass for one that is implemented.
  const ExitStatus status = reporter.finish(report, [&](const detail::Report& run) {
    return run.is_partial ? detail::json_text(run) : detail::coverage_json(scope, run);
  });
  if (!report.is_partial) reporter.console().show_text(detail::coverage_text(scope, report.cases));
  return status;
}

}  // namespace gradcheck::cli
