// Sizes up a gradient from the survey, before any element is probed. Private.
#pragma once

#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/blocks.hpp>
#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

/// Its `typical` is a first guess that only steers the probes; they then measure the real one.
TensorScale guess_scale(Oracle& oracle, int input, const Survey& survey, const Blocks& blocks,
                        const DeviceArray<double>& kernel);

/// What stands in for a typical element where the true gradient is zero throughout.
double scale_of_zero_gradient(Oracle& oracle, int input);

/// How many terms an output may be the sum of: an input's longest axis, or its share of the inputs.
Index terms_per_output(const Problem& problem, const Slot& output);

}  // namespace gradcheck::detail
