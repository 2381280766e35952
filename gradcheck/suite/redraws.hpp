// A few 16-bit elements cannot tell a bias of two roundings from chance. More draws of the same
// case can. Private.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/judgement.hpp>

namespace gradcheck::detail {

/// Per input.
using Leans = std::vector<std::optional<Lean>>;

/// `redraw(k)` checks the case's kth other draw. It is called only while some input leans far
/// enough to be worth it. A fault is a bias that holds over the draws.
std::vector<Fault> find_bias_over_draws(const Signature& signature, const Leans& first,
                                        const Allowances& allowances,
                                        const std::function<Leans(Index)>& redraw);

}  // namespace gradcheck::detail
