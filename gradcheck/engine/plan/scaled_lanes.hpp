// An element's budget follows a typical element, and so forgives a small row, or a few roundings.
// But a whole row or column that is off by one factor is no accident. Private.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

struct ScaledLane {
  /// "the elements [3, :] are 2 times the truth".
  std::string description;
  /// Those of its elements that are wrong by their own size, when measured alone.
  std::vector<WrongElement> confirmed;
};

/// A gradient whose lanes are tested.
struct LaneSetting {
  const ErrorModel& model;
  const Shape& shape;
  bool is_sparse;
  Random random;
};

using MeasureElements = std::function<std::vector<Measured>(const std::vector<Index>& positions)>;

/// Whether find_scaled_lane() would have elements to confirm.
bool has_scaled_lane(const LaneSetting& setting, const std::vector<Measured>& known,
                     const MeasureElements& measure);

/// An element of each of some rows, where a block holds many and its groups mix them.
std::vector<Measured> sample_rows(const Subject& subject);

/// For a narrow gradient. It starts from the elements that the screening knows.
std::optional<ScaledLane> find_scaled_lane(const Subject& subject, const Screening& screening);

}  // namespace gradcheck::detail
