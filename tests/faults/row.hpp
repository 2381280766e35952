// Faults that real kernels have had, and right kernels that mislead a checker, as data. The tests
// and the detection benchmark both run them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/support/faults.hpp"

namespace gradcheck::testing::faults {

/// Where a row's kernels run. Values that are left out are drawn, a single one fills its tensor,
/// and a complex one is a pair.
struct Point {
  std::vector<Shape> shapes;
  std::vector<Values> inputs{};
  Values upstream{};
  Attrs attrs{};
};

/// What the two kernels are known to give, from position `first` of one input's gradient on.
struct KnownValues {
  Values faulty{};
  Values right{};
  int input = 0;
  Index first = 0;
};

struct Row {
  std::string label;
  Op right;
  /// Must fail.
  std::optional<Op> faulty{};
  Point at;
  KnownValues gives{};
  std::vector<DType> dtypes = float_dtypes();
  /// Checked beside the default ones.
  std::optional<GradientProperty> property{};
  Verdict right_verdict = Verdict::Pass;
  /// Another row runs the same right case.
  bool repeats_right = false;
  /// Runs twice: with no f64 kernels, and with the right ones.
  bool varies_truth = false;
  /// Too large for a test.
  bool is_large = false;
};

/// One run of one of a row's kernels.
struct Trial {
  /// The row's label, the dtype, the shapes and which kernel it is.
  std::string name;
  GradientTestCase test_case;
  Verdict expected;
  /// Empty if they are not known.
  Values known_values;
};

std::vector<Trial> trials_of(const Row& row);

/// Backward passes that compute another function.
std::vector<Row> formula_rows();
/// Formulas that are right on paper, and not in floating point.
std::vector<Row> rounding_rows();
/// Kernels that read or write the wrong place.
std::vector<Row> memory_rows();
/// Right kernels, on inputs that make other checkers fail them.
std::vector<Row> misleading_rows();
/// Faults that hide behind an allowance, and right kernels that need one.
std::vector<Row> hidden_rows();
/// Data like a language model's: each row at production size, and reduced for the tests.
std::vector<Row> production_rows();
/// Terms of long sums, likewise at both sizes.
std::vector<Row> long_sum_rows();

}  // namespace gradcheck::testing::faults
