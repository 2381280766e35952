// Finds an error that is within each element's budget, but leans one way over many. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// The slope of error against truth, whether it is significant or not.
struct Lean {
  double slope;
  double allowed;
};

struct Bias {
  std::string description;
  /// False if the rounding of the output could explain it.
  bool is_certain;
};

/// Tests the slope of error against truth over the whole tensor, then in each octave of magnitude.
std::optional<Bias> find_bias(const Subject& subject, const Screening& screening);

/// For a 16-bit gradient whose every element was measured.
std::optional<Lean> lean_of(const Subject& subject, const Screening& screening);

}  // namespace gradcheck::detail
