// Finds an error that is within each element's budget, but leans one way over many. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// The slope of error against truth, whether it is significant or not.
struct Lean {
  bool is_worth_more_draws() const { return std::abs(slope) > allowed * 2 / 3; }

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

/// The same tests, for elements whose blocks are not known. It takes their errors as independent,
/// and so finds a bias no less readily.
bool is_biased(const ErrorModel& model, const std::vector<Measured>& elements);

/// For elements that were each measured. Nothing unless the gradient is narrow.
std::optional<Lean> lean_of(const ErrorModel& model, const std::vector<Measured>& elements);

}  // namespace gradcheck::detail
