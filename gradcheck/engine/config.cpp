#include <array>
#include <cmath>
#include <ostream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/config_fields.hpp>

namespace gradcheck {

std::string to_string(Stencil stencil) {
  constexpr std::array kNames{"Automatic", "Forward",  "Backward",    "Central2",
                              "Central4",  "Central6", "Extrapolated"};
  return kNames.at(static_cast<std::size_t>(stencil));
}

std::string to_string(Precision precision) {
  constexpr std::array kNames{"Automatic", "Double", "Real"};
  return kNames.at(static_cast<std::size_t>(precision));
}

GradientCheckConfig GradientCheckConfig::strict() { return {.strict_f64 = true}; }
GradientCheckConfig GradientCheckConfig::relaxed() { return {.budget_scale = 4}; }

GradientCheckConfig GradientCheckConfig::fast() {
  return {.groups = 4, .precision = Precision::Double};
}

GradientCheckConfig GradientCheckConfig::preset(std::string_view name) {
  if (name == "default") return {};
  if (name == "strict") return strict();
  if (name == "relaxed") return relaxed();
  if (name == "fast") return fast();
  throw Error(detail::unknown_name("preset", name, preset_names()));
}

std::vector<std::string> GradientCheckConfig::preset_names() {
  return {"default", "strict", "relaxed", "fast"};
}

void GradientCheckConfig::require_valid() const {
  const auto require = [](std::string_view field, double value, bool may_be_zero) {
    if (std::isfinite(value) && (value > 0 || (may_be_zero && value == 0))) return;
    detail::throw_error("config: expected {} to be {}, got {}", field,
                        may_be_zero ? "0 or more" : "above 0", value);
  };
  require("step", step.value_or(1), false);
  require("rtol", rtol.value_or(0), true);
  require("atol", atol.value_or(0), true);
  require("max_evaluations", static_cast<double>(max_evaluations.value_or(1)), false);
  require("groups", static_cast<double>(groups.value_or(1)), false);
  require("budget_scale", budget_scale, false);
  require("threads", threads, true);
  require("time_limit", time_limit.value_or(1), false);
  require("max_resolution", max_resolution.value_or(1), false);
  constexpr int kMostThreads = 1024;  // OpenMP ends the process if it cannot start a thread.
  if (threads > kMostThreads) {
    detail::throw_error("config: expected at most {} threads, got {}", kMostThreads, threads);
  }
}

std::string to_string(const GradientCheckConfig& config) {
  std::vector<std::string> fields;
  const auto add = [&](std::string_view name, const auto& value) {
    fields.push_back(fmt::format(".{} = {}", name, value));
  };
  detail::for_each_field(config, [&]<class T>(std::string_view name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      if (value != T::Automatic)
        add(name, (std::is_same_v<T, Stencil> ? "Stencil::" : "Precision::") + to_string(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      // A flag is off by default, and a factor is 1.
      if (value != static_cast<T>(std::is_same_v<T, bool> ? 0 : 1)) add(name, value);
    } else if (value) {
      add(name, *value);
    }
  });
  if (config.threads != 0) add("threads", config.threads);
  if (config.time_limit) add("time_limit", *config.time_limit);
  return "{" + detail::join(fields, ", ") + "}";
}

std::ostream& operator<<(std::ostream& stream, const GradientCheckConfig& config) {
  return stream << to_string(config);
}

}  // namespace gradcheck
