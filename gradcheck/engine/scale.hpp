// Sizes up a gradient from the survey, before any element is probed. Private.
#pragma once

#include <gradcheck/engine/blocks.hpp>
#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/survey.hpp>

namespace gradcheck::detail {

/// Its `typical` is a first guess that only steers the probes; they then measure the real one.
TensorScale guess_scale(Oracle& oracle, int input, const Survey& survey, const Blocks& blocks,
                        const DeviceArray<double>& kernel);

/// What stands in for a typical element where the true gradient is zero throughout.
double scale_of_zero_gradient(Oracle& oracle, int input);

}  // namespace gradcheck::detail
