// The numbers that decide a verdict. docs/method.md has them as a table. Private.
#pragma once

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// A rounding is the unit roundoff of the tensor's dtype, or of a coarser arithmetic that the op
/// declares. A narrow dtype is one below f32. The accumulator is f32, or f64 for f64.
struct Policy {
  /// Roundings that one element may be off. A kernel in f32 rounds at each of its operations, and
  /// its exp and rsqrt may be a few steps off.
  double wide_budget = 64;
  /// A narrow kernel computes in f32, and rounds a few times.
  double narrow_budget = 8;
  /// Roundings that the slope of error against truth may be off. Over many elements only what they
  /// share is left: a few rounded constants, or in a narrow dtype one and a half.
  double wide_bias = 16;
  double narrow_bias = 1.5;
  /// Roundings that a whole row or column of a narrow gradient may be off by one factor: those of a
  /// normaliser, its reciprocal and a scale.
  double lane_budget = 3;
  /// No relative budget is tighter, unless the config is strict. Differences in double resolve
  /// this.
  double f64_floor = 1e-9;
  /// A sum of n terms may be off by this times the root of n, in the accumulator's roundings. In
  /// order, its rms error is about 0.3 of that root, and the partial sums may be several times the
  /// result.
  double sum_growth = 4;
  /// A narrow kernel reads its inputs exactly, so conditioning widens its budget by this at most.
  double narrow_conditioning = 4;
  /// Whatever could explain it, no error passes that is above this share of a typical element. It
  /// is the coarsest resolution, less room for the error of the differences.
  double believable_share = 0.25;

  /// A gradient this many times smaller than its outputs suggest is what is left of terms that
  /// cancel, as in a norm over two elements.
  double cancelled_ratio = 16;
  /// The truth does not show how large such terms were, so an error of up to this many budgets is
  /// undecided. A norm's are as large as 1 / sqrt(eps), which is about 300.
  double cancelled_doubt = 256;
  /// Roundings of the accumulator that a difference such as p - 1 keeps, for inputs of size 1.
  double cancellation = 4;
  /// The rounding of f32 values that a kernel reads may cost it this share of the gradient, which
  /// is one step of bf16. A formula that loses more is unstable.
  double most_lost_to_f32_values = 0x1p-7;
  /// Steps that a stored f32 or f64 value may be off. A sum of n terms gets 3 sqrt(n) if that is
  /// more.
  double stored_steps = 32;
  /// Steps that each value between a composite op's kernels may be off, as an rms. The effect of a
  /// long move is scaled down to these, and to a quarter of them for bias.
  double narrow_intermediate_steps = 3;
  double wide_intermediate_steps = 96;
  /// The share by which two runs in f32 may differ, where the size of their terms is not known.
  double reordered_f32 = 0x1p-12;
  /// Roundings that the inputs may move by, for the truth to make the choices that a kernel made.
  /// Two sums that round to one value lie up to this far apart, relative to a term.
  double choice_distance = 4;
  /// A gradient that owes more than this share to rounded values is undecided.
  double most_owed_to_rounding = 0.5;

  /// A pass needs this resolution. An element that is lost or doubled is then three times that.
  double coarsest_resolution = 1.0 / 3;
  /// It leaves out up to this share of the elements, if measured rounding drowns them. A sharp
  /// softmax has one in each row.
  double share_left_out = 0.1;
  /// A resolution is relative to a typical element, or to this share of one that is larger. Normal
  /// values reach 2.5 times their rms.
  double large_element_share = 0.4;
  /// How many standard errors a bias must be past its limit: over a whole tensor, and in a test
  /// that is repeated, as for each octave or draw.
  double standard_errors = 2;
  double repeated_standard_errors = 4;

  /// The slope of error against truth that rounding an operand to nearest may leave at values
  /// between the levels, in squares of the format's rounding, beside one rounding of bf16. At a
  /// case's own values there is no limit: those that are alike all round one way.
  double operand_bias = 1.0 / 16;
  /// With intermediates, a gradient may shrink by this many quantisations: those of three products.
  double chained_quantisations = 6;
  /// Both grow by this many roundings over the root of the spread tensor's size, since all the
  /// elements that it reaches share its errors.
  double shared_quantised_bias = 2;
  /// An 8-bit result is rounded once, but that alone takes a resolution of 2.5 roundings. It passes
  /// at up to this many of its budgets.
  double float8_resolution = 3.5;
  /// The runs whose mean is judged, for a kernel that rounds stochastically.
  Index stochastic_seeds = 64;

  /// A shorter sum is never checked with a sparse upstream gradient. Each term is a quarter of it.
  Index shortest_sparse_sum = 16;
  /// The most terms that a sparse upstream gradient leaves in a sum. One is then 18% of it, which
  /// is over five budgets of bf16.
  Index sparse_terms = 32;
  /// A typical element is the rms, but at most 16 times the median, or a cross-entropy's few large
  /// gradients would hide the rest. With a sparse upstream gradient the small ones are what
  /// matters, and that cap is multiplied by this.
  double sparse_bulk_share = 0.25;
  /// The fewest groups that a block is probed in.
  Index least_groups = 16;
  /// What one input's differences may spend when the config sets no limit, besides its groups'.
  Index evaluations_per_input = 1500;
};

/// Code for a device must read a field into a constexpr variable first.
inline constexpr Policy kPolicy;

}  // namespace gradcheck::detail
