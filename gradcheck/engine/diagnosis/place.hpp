// Where a gradient is wrong. Private.
#pragma once

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

struct Place {
  Pattern pattern;
  /// Completes "wrong only": "from index 64 of axis 1".
  std::string text;
  /// The known elements that lie in it.
  Knowns known;
  /// About how many elements it has, or 0 if that is too few to estimate.
  double size = 0;
  /// What it is a range of, if it is one of values.
  const Feature* feature = nullptr;
  /// Otherwise there may be other lone elements, which no sample would meet.
  bool is_whole = true;
};

/// A place that holds every wrong element and is mostly wrong, while the elements outside it would
/// have shown the same fault and do not. It measures more elements, to find the edges. `of_zeros`
/// says that the worst elements are zero, and so a small one that is zero belongs too.
std::optional<Place> locate(Evidence& evidence, bool of_zeros);

}  // namespace gradcheck::detail
