// Comparing two tensors element by element. Assertions, Diff and SpatialCheck all come to this.
#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/verdict.hpp>
#include <gradcheck/device/view.hpp>

namespace gradcheck {

/// Close means |actual - expected| <= atol + rtol * |expected|. Infinities must match. If either
/// tensor holds integers, the values must be equal. A number that is left out follows the narrower
/// dtype and the size of the expected values, as docs/reference/files.md says.
struct Tolerance {
  /// Throws unless both numbers are finite and not negative.
  void require_valid() const;

  std::optional<double> rtol{};
  std::optional<double> atol{};
  /// Whether a NaN is close to a NaN. It is close to nothing else.
  bool equal_nan = false;
};

/// A NaN or an infinity that does not match is an infinite error. So is the relative error of
/// anything but 0 against 0.
struct Comparison {
  bool passed() const { return verdict == Verdict::Pass; }
  explicit operator bool() const { return passed(); }

  /// `pass` or `fail`, or `skipped` if nothing was compared.
  Verdict verdict = Verdict::Skipped;
  /// What was compared, if it has a name.
  std::string name{};
  /// Such as "3 of 128 elements over atol 1e-05 + rtol 0.0001", or how the shapes differ.
  std::string description{};
  /// How many elements were compared, and how many of them were not close.
  Index size = 0;
  Index count = 0;
  /// Of those, the worst first.
  std::vector<WrongElement> worst{};
  /// Over all the elements.
  double largest_absolute_error = 0;
  double largest_relative_error = 0;
  /// Of a failure: the absolute error at the 50th, 90th and 99th percentile. They are exact up to
  /// 100,000 elements, and beyond that come from an even sample of that many.
  std::map<int, double> percentiles{};
};

/// The two may differ in dtype, layout and device. Shapes that differ fail.
[[nodiscard]] Comparison compare(const ConstTensorView& actual, const ConstTensorView& expected,
                                 const Tolerance& tolerance = {});

/// One line for a pass. A failure adds its worst elements and the sizes of its errors.
std::string to_string(const Comparison& comparison);
std::ostream& operator<<(std::ostream& stream, const Comparison& comparison);

}  // namespace gradcheck
