// Moves tied elements together, across inputs too. Each of two tied maxima may have the whole
// gradient, but not both. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/truth/kink_list.hpp>

namespace gradcheck::detail {

/// `kinks` has one entry per input.
Judgement judge_ties(Oracle& oracle, const std::vector<Kinks>& kinks);

/// `names` are those of the first few.
std::string describe_wrong_tie(Index count, const std::string& names, double kernel, double truth);

}  // namespace gradcheck::detail
