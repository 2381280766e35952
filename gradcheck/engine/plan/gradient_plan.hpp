// The engine's entry: what is tried, and in which order, to judge a case's gradients. Private.
#pragma once

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// For an experiment that has run. It judges those gradients, and then looks where a fault could
/// still hide: behind a constant input, in a long sum, and in a bias that is too small for one
/// draw. The first fault ends it.
Judgements check_gradients(Experiment& first);

}  // namespace gradcheck::detail
