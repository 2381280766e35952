// A few narrow elements cannot tell a bias of two roundings from chance. More draws of the same
// case can. Private.
#pragma once

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

bool may_be_redrawn(const CasePoint& point);

/// For an experiment that passed. It draws again only while some input leans far enough to be worth
/// it. Gives a failure for each bias that holds over the draws.
Judgements find_bias_over_draws(Experiment& first);

}  // namespace gradcheck::detail
