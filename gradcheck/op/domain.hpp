// The values that an input may take.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include <gradcheck/core/attrs.hpp>
#include <gradcheck/core/random.hpp>
#include <gradcheck/core/tensor.hpp>

namespace gradcheck {

/// What a generator is asked for.
struct Draw {
  Shape shape;
  DType dtype;
  /// The shapes of all the op's inputs, and the case's attributes.
  std::vector<Shape> input_shapes;
  Attrs attrs;
  /// This input's own stream of the case's seed.
  Random random;
};

/// A relation between an input's elements. Finite differences keep it, and the part of a gradient
/// that points out of it is not judged.
enum class Constraint : std::uint8_t {
  None,
  Simplex,    ///< The last axis sums to 1.
  Symmetric,  ///< In the last two axes.
};

/// How an input's values are drawn, and the bounds that finite differences stay inside.
class Domain {
 public:
  /// Gives `draw.shape.size()` values in row-major order. They are then rounded to the dtype.
  using Generator = std::function<std::vector<double>(const Draw& draw)>;

  /// Any value, drawn from a bell curve. The default.
  static Domain normal(double mean = 0, double deviation = 1);
  /// Values in [lower, upper], drawn uniformly.
  static Domain range(double lower, double upper);
  /// Values above 0, drawn from [1/4, 4).
  static Domain positive();
  /// Values of either sign, with magnitudes drawn from [1/4, 4).
  static Domain nonzero();
  /// No two values equal in the input's dtype, drawn from [-2, 2]. Suits max and sort.
  static Domain distinct();
  /// Integers in [lower, upper]. The dtype is i64 unless the input declares another.
  static Domain integers(Index lower, Index upper);
  /// Indices into an axis of another input. The dtype is i64 unless the input declares another.
  static Domain indices(int input, int axis);
  /// A bool mask.
  static Domain mask(double probability_of_true = 0.5);
  /// Positive values that sum to 1 along the last axis.
  static Domain simplex();
  /// Symmetric matrices in the last two axes.
  static Domain symmetric();
  /// The same, with eigenvalues between 1 and about 5.
  static Domain positive_definite();
  static Domain custom(Generator generator);

  /// The same draws, with other bounds. A bound may be infinite.
  [[nodiscard]] Domain with_bounds(double lower, double upper) const;

  /// Where the op has a kink or a special branch. Subgradient puts inputs there.
  [[nodiscard]] Domain with_special_values(std::vector<double> values) const;

  /// For a custom generator whose values need not fit together, so that properties and the fuzzer
  /// may put in others.
  [[nodiscard]] Domain as_free() const;

  Constraint constraint() const { return constraint_; }
  const std::vector<double>& special_values() const { return special_values_; }
  /// Whether an element may take any of the domain's values, whatever the others are. Not so under
  /// a constraint or a custom generator.
  bool is_free() const { return is_free_; }
  /// Whether a value lies inside the bounds, and is not the zero that nonzero() leaves out.
  bool has_inside(double value) const;

  double lower() const { return lower_; }
  double upper() const { return upper_; }
  /// The integer or bool dtype that the values call for, if they do.
  std::optional<DType> dtype() const { return dtype_; }

  /// For indices(), the extent of the axis that they index.
  std::optional<Index> indexed_extent(const std::vector<Shape>& input_shapes) const;

  Tensor generate(const Draw& draw) const;
  /// Throws if given values break the constraint, or would make a kernel read out of bounds.
  void require_valid(const Tensor& values, const std::vector<Shape>& input_shapes) const;

 private:
  struct IndexedAxis {
    Index extent(const std::vector<Shape>& input_shapes) const;
    int input;
    int axis;
  };

  explicit Domain(std::function<Tensor(const Draw&)> generator,
                  std::optional<DType> dtype = std::nullopt);

  std::function<Tensor(const Draw&)> generator_;
  std::optional<DType> dtype_;
  std::optional<IndexedAxis> indexed_;
  Constraint constraint_ = Constraint::None;
  std::vector<double> special_values_;
  bool is_free_ = true;
  bool has_zero_ = true;
  double lower_ = -std::numeric_limits<double>::infinity();
  double upper_ = std::numeric_limits<double>::infinity();
};

}  // namespace gradcheck
