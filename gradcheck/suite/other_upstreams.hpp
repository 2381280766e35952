// Second looks at a case's gradients, with other upstream gradients. Private.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <gradcheck/suite/check_context.hpp>

namespace gradcheck::detail {

/// End to end. Asking may cost an evaluation.
using TrueOutputs = std::function<const std::vector<double>&()>;

/// Random signs shrink a term that sums over a block, such as a norm's projection, to 1/sqrt(n) of
/// an element, and in 16 bits that is below the resolution. So this tries signs that follow the
/// outputs, where `first` is too coarse for an input's `block_sizes`. Nothing unless that fails.
std::optional<PropertyResult> fail_with_aligned_upstream(CheckContext& context,
                                                         const PropertyResult& first,
                                                         const std::vector<Index>& block_sizes,
                                                         const TrueOutputs& true_outputs);

/// Diagnoses each fault that is only the lack of one output's upstream gradient.
void name_ignored_upstream(CheckContext& context, PropertyResult& failure);

}  // namespace gradcheck::detail
