// Comparisons that belong to an op, and count in the verdict on each of its cases. Private.
#pragma once

#include <functional>
#include <vector>

#include <gradcheck/compare/comparison.hpp>

namespace gradcheck::detail {

struct OpComparisons {
  std::function<std::vector<Comparison>(const NamedViews& results)> of;
};

}  // namespace gradcheck::detail
