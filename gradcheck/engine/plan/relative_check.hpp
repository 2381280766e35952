// Holds gradient elements to their own magnitude, however small, by differences in Real. Private.
#pragma once

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// The oracle is on the host and has Real. Its inputs show the blocks, and `gradient` is judged at
/// `point`. Where blocks are large, it takes the smallest elements of each. Skipped if it could
/// resolve none.
Judgement check_relative_accuracy(Oracle& oracle, int input, const HostPoint& point,
                                  const Tensor& gradient, const ErrorModel& model);

}  // namespace gradcheck::detail
