// Group probes for inputs with ties and exact zeros. Equal values of a block move as one, along
// which a maximum or a sort is smooth, and the zeros get a group of their own. Private.
#pragma once

#include <optional>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

struct TieScreening {
  Screening screening;
  /// Tied elements whose sum is wrong.
  std::optional<Fault> fault;
};

/// The model must already know the size of a typical element.
TieScreening screen_with_ties(const Subject& subject, Index groups);

}  // namespace gradcheck::detail
