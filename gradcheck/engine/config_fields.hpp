// The fields of a config, by name. Private.
#pragma once

#include <gradcheck/engine/config.hpp>

namespace gradcheck::detail {

/// The number of threads and the time limit are left out: they belong to the machine.
template <class Config, class Visit>
void for_each_field(Config& config, const Visit& visit) {
  visit("step", config.step);
  visit("rtol", config.rtol);
  visit("atol", config.atol);
  visit("stencil", config.stencil);
  visit("max_evaluations", config.max_evaluations);
  visit("groups", config.groups);
  visit("precision", config.precision);
  visit("budget_scale", config.budget_scale);
  visit("strict_f64", config.strict_f64);
  visit("probe_on_host", config.probe_on_host);
  visit("max_resolution", config.max_resolution);
}

}  // namespace gradcheck::detail
