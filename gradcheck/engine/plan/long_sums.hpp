// Tries the single terms of long sums, with sparse upstream gradients. Private.
#pragma once

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// For an experiment that was judged. Gives what stands in the way of a pass, and remarks.
Judgements check_long_sums(Experiment& dense);

}  // namespace gradcheck::detail
