// What a CheckContext holds. Private.
#pragma once

#include <algorithm>

#include <gradcheck/suite/consistency.hpp>
#include <gradcheck/suite/intermediate_rounding.hpp>

namespace gradcheck {

struct CheckContext::State {
  State(const GradientTestCase& test_case, const detail::Instance& instance, Device device);

  detail::Consistency& engine();
  /// For a judge of the gradients at `upstream`.
  PropertyResult allowing_for_intermediates(const std::vector<Tensor>& upstream,
                                            const detail::AllowingJudge& judge) const;
  PropertyResult judge_gradients(detail::Consistency& engine, const std::vector<Tensor>& gradients,
                                 const detail::GradientSource& source) const;
  /// For f16 gradients that underflow at a given upstream gradient: judges those at a larger one,
  /// and compares the two. Nothing unless both agree.
  std::optional<PropertyResult> pass_by_loss_scaling();
  const std::vector<Tensor>& upstream() const {
    return scaled_upstream ? *scaled_upstream : instance.upstream;
  }
  /// These throw if the argument does not fit the case. `function` is the caller, for the message.
  const detail::InputSlot& input(int index) const;
  void require_position(int index, Index position) const;
  template <class Slots>
  static void require_fit(std::string_view function, const std::vector<Tensor>& tensors,
                          const Slots& slots) {
    const auto fits = [](const Tensor& tensor, const detail::Slot& slot) {
      return tensor.shape() == slot.shape && tensor.dtype() == slot.dtype;
    };
    if (!std::ranges::equal(tensors, slots, fits))
      throw Error(std::string(function) + "() expects tensors of the case's shapes and dtypes");
  }

  const GradientTestCase& test_case;
  const detail::Instance& instance;
  const detail::Signature& signature;
  detail::EvaluationBudget budget;
  detail::CaseKernels kernels;
  std::optional<std::vector<Tensor>> scaled_upstream;
  KernelResults run;
  bool output_overflows = false;
  std::optional<detail::Consistency> consistency;
  std::optional<PropertyResult> consistency_result;
};

}  // namespace gradcheck
