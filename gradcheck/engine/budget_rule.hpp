// The error model's formula for one element, in a form that passes can carry. Private.
#pragma once

#include <algorithm>
#include <cmath>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/engine/ladder.hpp>

namespace gradcheck::detail {

/// In roundings: the budget of a kernel that rounds at every operation.
inline constexpr double kWideElement = 64;

struct Budget {
  /// An error within this passes.
  double conclusive;
  /// An error past this fails. Between the two, the op is too ill-conditioned to tell.
  double full;
};

/// ErrorModel makes it. The fields from `typical` to `output_roundings` are those of TensorScale.
struct BudgetRule {
  /// `sensitivity` is the change in the true gradient per relative change of the inputs.
  GRADCHECK_HOST_DEVICE Budget budget(const Estimate& truth, double rounding,
                                      double sensitivity = 0) const {
    if (is_fixed) {
      const double fixed = atol + rtol * std::abs(truth.value);
      return {factor * fixed, factor * fixed};
    }
    const double size = std::max({std::abs(truth.value), smallest_normal, truth.terms, typical});
    const double plain = std::max(element_unit, accumulation(truth.term_count)) * size;
    const double from_output = element_unit * rounding;

    sensitivity = std::max(sensitivity, condition * typical);
    double from_inputs = kWideElement * accumulator_unit() * sensitivity;
    if (unit > kF32Unit) {
      // A 16-bit kernel reads its inputs exactly, so little of their conditioning is excused.
      const double most = 4 * std::max(size, rounding);
      from_inputs = std::max(from_inputs, element_unit * std::min(sensitivity, most));
    }

    // An excuse as large as the gradient is no evidence that the gradient is right.
    const double believable = size / 4 / factor;
    const double conclusive =
        std::max({plain, is_swamped ? std::min(from_output, believable) : from_output,
                  std::min(from_inputs, believable)});
    return {factor * conclusive,
            factor * std::max({plain, output_rounding_doubt * from_output, from_inputs})};
  }

  GRADCHECK_HOST_DEVICE double accumulator_unit() const {
    return unit < kF32Unit ? unit : kF32Unit;
  }

  /// The relative error of a sum in the accumulator's precision.
  GRADCHECK_HOST_DEVICE double accumulation(Index terms) const {
    return 4 * std::sqrt(static_cast<double>(std::max(terms, term_count))) * accumulator_unit();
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

  double typical = 0;
  double condition = 0;
  Index term_count = 1;
  const double* output_roundings = nullptr;
  /// Output rounding would excuse errors as large as much of the gradient.
  bool is_swamped = false;
  /// How many times the output's rounding an error may be, and yet not be certainly wrong.
  double output_rounding_doubt = 1;
};

}  // namespace gradcheck::detail
