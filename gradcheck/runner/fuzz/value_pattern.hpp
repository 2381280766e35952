// The kinds of values that break kernels. Private.
#pragma once

#include <cstdint>

#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// A change to the values that a domain draws. It uses no maths library, so that it gives the same
/// on any machine.
struct ValuePattern {
  enum class Kind : std::uint8_t {
    Usual,
    Constant,  ///< Every element is `number`.
    Ties,      ///< A few round values, or a few indices.
    Zeros,     ///< Half of the elements.
    Special,   ///< 0, 1, -1, the attributes' values and the domain's special ones.
    Offset,    ///< Plus `number`.
    Scaled,    ///< Times `number`.
    Mixed,     ///< Zeros, and magnitudes from 1 / `number` to `number`.
    Masked,    ///< Whole rows and the ends of rows are `number`.
    OneHot,
    Last,       ///< Indices at the end of their axis.
    ZeroBlock,  ///< Some blocks of `number` values are, along rows and along columns.
    Outlier,    ///< One value in some blocks is times `number`.
    AtLimit,    ///< Half of the values are at or beside where a quantiser clips. Scales are 1.
  };

  /// `largest` is the magnitude that was asked for.
  static ValuePattern draw_for_input(const InputSlot& input, double largest, Random random);
  static ValuePattern draw_for_upstream(Random random);
  static ValuePattern draw_for_quantiser(Random random);

  bool is_usual() const { return kind == Kind::Usual; }
  bool operator==(const ValuePattern&) const = default;

  /// An element keeps its value where the new one would leave the domain or the dtype's range.
  Tensor applied_to(const Tensor& usual, const Domain& domain, const Signature& signature,
                    Random random) const;

  Kind kind = Kind::Usual;
  double number = 0;
};

/// About how large values get: up to `magnitude`, or to the domain's bounds if those are further.
double largest_drawn(const Domain& domain, DType dtype, double magnitude);

}  // namespace gradcheck::detail
