// What a rounding that no kernel can help does to one of its results. Private.
#pragma once

#include <optional>
#include <span>
#include <string>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/tensor.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/reason.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

struct Effect {
  Allowance allowance;
  /// The result with the rounding taken out, where that can be done.
  std::optional<Tensor> corrected{};
  /// For the report.
  std::string remark{};
  /// The effect is so large that a result which needs it is no evidence.
  std::optional<Reason> doubt{};
};

/// Whether errors of these sizes, by element, may be what one of `wrong` is off by. With none
/// given, whether there are any errors.
bool may_explain(const std::vector<double>& sizes, const Shape& shape,
                 std::span<const WrongElement> wrong);

/// How many terms a value inside the op may be the sum of.
double longest_input_axis(const Signature& signature);

/// Cuts errors that come from rounded f32 values down to what a stable formula loses. `scale` is
/// the size that `result` has where nothing cancels.
void limit_to_stable_loss(std::vector<double>& errors, const Tensor& result, double scale);

}  // namespace gradcheck::detail
