#include <algorithm>
#include <ostream>

#include <gradcheck/runner/fuzz/search.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/runner/fuzzer.hpp>
#include <gradcheck/suite/naming_op.hpp>

namespace gradcheck {
namespace {

constexpr Index kDefaultCases = 1000;

// Trials name their op and their properties.
Registry registry_of(const Op& op, const std::vector<GradientProperty>& properties) {
  Registry registry;
  registry.add(op);
  for (const std::string& name : Registry::builtin().property_names())
    registry.add(Registry::builtin().property(name));
  for (const GradientProperty& property : properties) {
    if (!property.is_built_in()) registry.add(property);
  }
  return registry;
}

template <class Number>
Number positive(const Op& op, std::string_view what, Number number) {
  if (!(number > 0))
    detail::throw_error("{}: expected {} above 0, got {}", op.name(), what, number);
  return number;
}

}  // namespace

GradientFuzzer::GradientFuzzer(Op operation) : operation_(std::move(operation)) {}

GradientFuzzer GradientFuzzer::with_cases(Index cases) const {
  GradientFuzzer copy = *this;
  copy.cases_ = positive(operation_, "a number of cases", cases);
  return copy;
}

GradientFuzzer GradientFuzzer::with_time(std::chrono::duration<double> time) const {
  GradientFuzzer copy = *this;
  copy.time_.emplace(positive(operation_, "a time", time.count()));
  return copy;
}

GradientFuzzer GradientFuzzer::with_seed(std::uint64_t seed) const {
  GradientFuzzer copy = *this;
  copy.seed_ = seed;
  return copy;
}

GradientFuzzer GradientFuzzer::with_dtypes(std::vector<DType> dtypes) const {
  GradientFuzzer copy = *this;
  copy.dtypes_ = std::move(dtypes);
  return copy;
}

GradientFuzzer GradientFuzzer::with_devices(std::vector<Device> devices) const {
  GradientFuzzer copy = *this;
  copy.devices_ = std::move(devices);
  return copy;
}

GradientFuzzer GradientFuzzer::with_attr(const std::string& name, const AttrValue& value) const {
  detail::naming_op(operation_, [&] { Attrs(operation_.default_attrs()).replace(name, value); });
  GradientFuzzer copy = *this;
  copy.attrs_.set(name, value);
  return copy;
}

GradientFuzzer GradientFuzzer::with_property(const GradientProperty& property) const {
  GradientFuzzer copy = *this;
  if (std::ranges::count(properties_, property) == 0) copy.properties_.push_back(property);
  return copy;
}

GradientFuzzer GradientFuzzer::with_config(const GradientCheckConfig& config) const {
  detail::naming_op(operation_, [&] { config.require_valid(); });
  GradientFuzzer copy = *this;
  copy.config_ = config;
  return copy;
}

GradientFuzzer GradientFuzzer::with_max_elements(Index elements) const {
  GradientFuzzer copy = *this;
  copy.max_elements_ = positive(operation_, "a number of elements", elements);
  return copy;
}

GradientFuzzer GradientFuzzer::with_magnitude(double largest) const {
  GradientFuzzer copy = *this;
  copy.magnitude_ = positive(operation_, "a magnitude", largest);
  return copy;
}

GradientFuzzer GradientFuzzer::with_output_folder(std::string path) const {
  GradientFuzzer copy = *this;
  copy.folder_ = std::move(path);
  return copy;
}

std::vector<Result> GradientFuzzer::run() const {
  detail::SearchPlan plan{.ops = {operation_},
                          .dtypes = dtypes_,
                          .devices = devices_,
                          .draws = {.seed = seed_, .attrs = attrs_, .config = config_},
                          .cases = cases_,
                          .folder = folder_};
  if (time_) plan.seconds = time_->count();
  if (!time_ && !cases_) plan.cases = kDefaultCases;
  if (max_elements_) plan.draws.max_elements = *max_elements_;
  if (magnitude_) plan.draws.magnitude = *magnitude_;
  for (const GradientProperty& property : properties_)
    plan.draws.properties.push_back(property.name());
  const Registry registry = registry_of(operation_, properties_);
  detail::InProcess workers(detail::trial_handler(registry));
  return detail::search(plan, registry, workers);
}

std::ostream& operator<<(std::ostream& stream, const GradientFuzzer& fuzzer) {
  return stream << "GradientFuzzer(" << fuzzer.operation_.name() << ").with_seed(" << fuzzer.seed_
                << ")";
}

GradientTestCase load_replay(const std::string& path, const Op& operation,
                             const std::vector<GradientProperty>& properties) {
  detail::Trial trial = detail::read_replay(path);
  trial.op = operation.name();
  return detail::naming(path,
                        [&] { return detail::case_of(trial, registry_of(operation, properties)); });
}

}  // namespace gradcheck
