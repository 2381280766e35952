// The values that an input may take.
#pragma once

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
  static Domain custom(Generator generator);

  /// The same draws, with other bounds. A bound may be infinite.
  [[nodiscard]] Domain with_bounds(double lower, double upper) const;

  double lower() const { return lower_; }
  double upper() const { return upper_; }
  /// The integer or bool dtype that the values call for, if they do.
  std::optional<DType> dtype() const { return dtype_; }

  Tensor generate(const Draw& draw) const;
  /// Throws if given values would make a kernel read out of bounds.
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
  double lower_ = -std::numeric_limits<double>::infinity();
  double upper_ = std::numeric_limits<double>::infinity();
};

}  // namespace gradcheck
