// gradcheck coverage
#include <iostream>

#include <gradcheck/cli/console.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/coverage.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck::cli {
namespace {

detail::CoverageScope scope_of(const Library& library, const RunOptions& options) {
  detail::CoverageScope scope{
      {}, parse_items(options.dtypes, parse_dtype), parse_items(options.devices, Device::parse)};
  for (const std::string& op : selected_ops(library, options))
    scope.ops.push_back(library.registry.op(op));
  for (const DType dtype : scope.dtypes) {
    if (!is_float(real_dtype(dtype)))
      detail::throw_error("--dtype: expected a floating-point dtype, got {}", to_string(dtype));
  }
  if (scope.dtypes.empty()) {
    scope.dtypes = float_dtypes();
    std::ranges::copy(complex_dtypes(), std::back_inserter(scope.dtypes));
  }
  if (scope.devices.empty()) scope.devices = {Device::cpu(), Device::cuda()};
  return scope;
}

/// Each example of each kernel, with every property.
std::vector<GradientTestCase> plan(const Registry& registry, const detail::CoverageScope& scope,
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
  const std::vector<GradientTestCase> cases = plan(library.registry, scope, options);
  prepare(cases, options);

  Console console(options.has_json_on_output(), false);
  detail::CaseQueue queue(cases);
  std::vector<Result> results;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    std::ranges::move(next_results(queue, options), std::back_inserter(results));
    console.show_progress(i + 1, cases.size(), "");
  }
  console.show_totals(results);
  (options.has_json_on_output() ? std::cerr : std::cout) << detail::coverage_text(scope, results);
  if (options.json) write_json(detail::coverage_json(scope, results), options);
  return status_of(results);
}

}  // namespace gradcheck::cli
