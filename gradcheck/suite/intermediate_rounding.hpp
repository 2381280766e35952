// Allows for the rounding of the values that a composite op passes between its kernels. No kernel
// can help that error, and where terms cancel it is far above a kernel's own. Private.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/op/shake.hpp>
#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/result.hpp>

namespace gradcheck::detail {

/// Computes the tensors under test anew.
using ShakenRun = std::function<std::vector<Tensor>(const std::optional<Shake>&)>;
using AllowingJudge = std::function<PropertyResult(const Allowances&)>;

/// Judges with no allowance. If that is no pass and the op is composite, it measures what moving
/// the rounded values does to each element, and judges again. `slots` are those of the run's
/// tensors.
PropertyResult judge_allowing_for_intermediates(const Op& op, const std::vector<Slot>& slots,
                                                const ShakenRun& run, const AllowingJudge& judge,
                                                Random random);

}  // namespace gradcheck::detail
