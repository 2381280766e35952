// Finds the inputs in which the forward function is a staircase, though the kernel gives slopes.
// Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// Their names, among the inputs that did not pass, or with `among_all` among all of them. Each
/// other input takes a few evaluations. The op has precise values and no surrogate.
std::vector<std::string> flat_inputs(Experiment& experiment, bool among_all);

}  // namespace gradcheck::detail
