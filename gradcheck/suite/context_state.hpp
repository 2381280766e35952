// What a CheckContext holds. Private.
#pragma once

#include <algorithm>

#include <gradcheck/engine/plan/agreement.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/instance.hpp>

namespace gradcheck {

struct CheckContext::State {
  State(const GradientTestCase& test_case, const detail::Instance& instance, Device device);

  /// These throw if the argument does not fit the case. `function` is the caller, for the message.
  const detail::InputSlot& input(int index) const;
  /// The result of NumericalConsistency, which is found once.
  const PropertyResult& consistency();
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
  /// Only at `indices`, and in any dtype.
  static void require_shapes(std::string_view function, const std::vector<Tensor>& tensors,
                             const std::vector<detail::Slot>& slots,
                             const std::vector<int>& indices) {
    const auto fits = [&](int k) {
      return k >= 0 && k < std::ssize(slots) && tensors[k].shape() == slots[k].shape;
    };
    if (tensors.size() != slots.size() || !std::ranges::all_of(indices, fits))
      throw Error(std::string(function) + "() expects tensors of the case's shapes");
  }

  const GradientTestCase& test_case;
  const detail::Instance& instance;
  const detail::Signature& signature;
  /// The case's, with the op's known loss.
  GradientCheckConfig config;
  detail::EvaluationBudget budget;
  detail::Experiment experiment;
  const detail::CaseKernels& kernels;
  detail::Agreement agreement{experiment};
  std::optional<PropertyResult> consistency_result;
  /// From buffers that start as zeros, once that is asked for.
  std::vector<Tensor> gradients_over_zeros;
};

namespace detail {
/// The verdict on a property, from those on its tensors.
PropertyResult result_of(const Judgements& judgements);
}  // namespace detail

}  // namespace gradcheck
