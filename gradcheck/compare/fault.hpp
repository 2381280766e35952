// Where a tensor is wrong, and by how much.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/error_map.hpp>

namespace gradcheck {

struct WrongElement {
  std::vector<Index> coordinates;
  /// What the kernel gave.
  double actual = 0;
  /// What it should have given.
  double expected = 0;
  /// The error as a multiple of what is allowed. Infinite for a NaN, or where none is allowed.
  double budget_used = 0;
  /// The values in full, if they are integers or complex, which a double may not hold.
  std::string actual_text{};
  std::string expected_text{};
  /// In a gradient: the input's own value at this element.
  std::optional<double> input{};
};

/// docs/reference/causes.md has each, with what to look for.
enum class Pattern : std::uint8_t {
  Scaled,
  SignFlipped,
  AllZero,
  NeverWritten,
  WrongFromIndex,
  Transposed,
  IgnoresUpstream,
  Overwritten,    ///< Where it should accumulate.
  NarrowerDType,  ///< Right, but only as accurate as that.
  Region,
  Periodic,
  InputRange,
  Isolated,
  Offset,
  SliceFactor,
  WrongFactor,
  FunctionOfInput,
  RowSum,
  Misplaced,
  DroppedTerms,
  DoubledTerms,
  MisreadUpstream,
  Nonlinear,
  Race,
  LostPrecision,
  NotRounding,
};
/// "scaled", "sign_flipped" and so on.
std::string to_string(Pattern pattern);

/// A cause or a place that explains nearly all of the error.
struct Diagnosis {
  Pattern pattern;
  /// Such as "scaled by 1.01".
  std::string description;
};

struct Fault {
  /// How many of the worst elements a fault lists.
  static constexpr int kListed = 5;

  /// The name of the input whose gradient is wrong, or of the output.
  std::string tensor;
  std::string description;
  /// How many wrong elements were found. A check that is not exhaustive may not find them all.
  Index count = 0;
  /// The worst first.
  std::vector<WrongElement> worst{};
  std::optional<Diagnosis> diagnosis{};
  /// What is wrong of it, in words: "gradient", "value", "tangent" and so on.
  std::string quantity = "gradient";
  /// For reports. Empty if the check did not go element by element.
  detail::ErrorMap map{};
  detail::Scatter scatter{};
};

namespace detail {
/// Whether keep_if_among_worst would keep such an element.
bool is_among_worst(const std::vector<WrongElement>& worst, double budget_used);
/// Keeps `worst` in order, and no longer than a fault lists.
void keep_if_among_worst(std::vector<WrongElement>& worst, WrongElement element);
}  // namespace detail

/// Collects the elements of one tensor that are over budget. A NaN always is.
class FaultCollector {
 public:
  FaultCollector(std::string tensor, Shape shape, std::string quantity = "gradient");

  void compare(Index position, double actual, double expected, double budget);

  bool found_any() const { return fault_.count > 0; }
  /// `what` completes "3 of 128 elements": for example, "not zero".
  Fault fault(const std::string& what) const;

 private:
  Shape shape_;
  Fault fault_;
};

}  // namespace gradcheck
