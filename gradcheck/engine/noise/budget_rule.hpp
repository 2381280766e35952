// The error model's formula for one element, in a form that passes can carry. Private.
#pragma once

#include <algorithm>
#include <cmath>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/core/host_device.hpp>
#include <gradcheck/engine/policy.hpp>
#include <gradcheck/engine/truth/estimate.hpp>

namespace gradcheck::detail {

/// What a resolution is relative to: a typical element, or a share of one that is larger.
GRADCHECK_HOST_DEVICE inline double reference_size(double typical, double size) {
  constexpr double kShare = kPolicy.large_element_share;
  return std::max(typical, kShare * size);
}

struct Budget {
  /// An error within this passes.
  double passing = 0;
  /// An error past this fails. Between the two, the op is too ill-conditioned to tell.
  double failing = 0;
  /// The size of a typical element of the tensor.
  double typical = 0;
};

/// ErrorModel makes it. The fields from `typical` to `output_roundings` are those of TensorScale.
struct BudgetRule {
  /// `sensitivity` is the change in the true gradient per relative change of the inputs.
  GRADCHECK_HOST_DEVICE Budget budget(const Estimate& truth, double rounding,
                                      double sensitivity = 0) const {
    constexpr double kWideBudget = kPolicy.wide_budget;
    constexpr double kNarrowConditioning = kPolicy.narrow_conditioning;
    if (is_fixed) {
      const double fixed = atol + rtol * std::abs(truth.value);
      return {factor * fixed, factor * fixed, typical};
    }
    const double size = std::max({std::abs(truth.value), smallest_normal, truth.terms, typical});
    const double plain = std::max(element_unit, accumulation(truth.term_count)) * size;
    const double from_output = element_unit * rounding;

    sensitivity = std::max(sensitivity, condition * typical);
    double from_inputs = kWideBudget * accumulator_unit() * sensitivity;
    if (is_narrow()) {
      const double most = kNarrowConditioning * std::max(size, rounding);
      from_inputs = std::max(from_inputs, element_unit * std::min(sensitivity, most));
    }

    const double most = believable_share * reference_size(typical, size);
    const double passing =
        std::max(factor * plain, std::min(factor * std::max(from_output, from_inputs), most));
    const double if_cancelled = cancelled_doubt * (truth_is_zero ? plain : from_output);
    return {passing, factor * std::max({plain, from_output, if_cancelled, from_inputs}), typical};
  }

  GRADCHECK_HOST_DEVICE bool is_narrow() const { return unit > kF32Unit; }

  GRADCHECK_HOST_DEVICE double accumulator_unit() const {
    return unit < kF32Unit ? unit : kF32Unit;
  }

  bool computes_in_f32() const { return accumulator_unit() == kF32Unit; }

  /// The relative error of a sum in the accumulator's precision.
  GRADCHECK_HOST_DEVICE double accumulation(Index terms) const {
    constexpr double kGrowth = kPolicy.sum_growth;
    return kGrowth * std::sqrt(static_cast<double>(std::max(terms, term_count))) *
           accumulator_unit();
  }

  /// The size below which an element of a narrow gradient may be all rounding, of terms that cancel
  /// in f32.
  double lost_in_accumulator() const {
    return typical * kPolicy.wide_budget * kF32Unit / element_unit;
  }

  /// For passes only.
  GRADCHECK_HOST_DEVICE double output_rounding(Index element) const {
    return output_roundings == nullptr ? 0 : output_roundings[element];
  }

  double factor;
  /// With the config's tolerances in place of the model.
  bool is_fixed;
  double rtol;
  double atol;
  double smallest_normal;
  /// The unit roundoff of the dtype, or of a coarser arithmetic.
  double unit;
  double element_unit;
  /// Policy's, widened as the config widens the budgets.
  double believable_share;

  double typical = 0;
  double condition = 0;
  Index term_count = 1;
  const double* output_roundings = nullptr;
  /// Output rounding would excuse errors as large as much of the gradient.
  bool output_rounding_dominates = false;
  /// No slope showed anywhere, so `typical` is only what the outputs suggest.
  bool truth_is_zero = false;
  /// Policy's, where the gradient is what is left of terms that cancel.
  double cancelled_doubt = 1;
};

}  // namespace gradcheck::detail
