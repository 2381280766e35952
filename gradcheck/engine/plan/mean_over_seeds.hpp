// Judges the mean gradient of a kernel that rounds stochastically, which has no bias. Private.
#pragma once

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// For an experiment whose single run has passed. Gives what stands in the way of a pass, or a
/// remark.
Judgements check_mean_over_seeds(Experiment& first);

}  // namespace gradcheck::detail
