// The tensors of one forward and backward pass, behind the kernels' calls. Private.
#pragma once

#include <any>
#include <map>
#include <string>
#include <vector>

#include <gradcheck/op/operand.hpp>
#include <gradcheck/op/perturbation.hpp>

namespace gradcheck::detail {

struct Frame {
  Frame(const Signature& signature, Device device, std::optional<Layout> layout = std::nullopt);

  /// An operand to read for each slot. With `only`, the others are contiguous.
  template <class Slots>
  std::vector<Operand> lay_out(const Slots& slots, const std::vector<Tensor>& tensors,
                               std::optional<Index> only = std::nullopt) const {
    std::vector<Operand> operands;
    operands.reserve(slots.size());
    for (const Slot& slot : slots) {
      Placement own = placement;
      if (only && *only != std::ssize(operands)) own.layout.reset();
      operands.push_back(Operand::laid_out(own, slot, tensors[operands.size()]));
    }
    return operands;
  }
  /// See OpDefinition.
  bool copies_results() const;
  /// An operand to write for each slot.
  std::vector<Operand> allocate(const std::vector<Slot>& slots) const;
  /// Allocates the outputs and the saved values.
  void add_results();

  /// Calls a kernel and waits for the device. What it throws names `who`: an OpFailure if the
  /// kernel threw, and a DeviceError if the device failed.
  void launch(std::string_view who, const std::function<void()>& kernel) const;
  /// A sentence for each tensor that a kernel wrote outside of.
  std::vector<std::string> stray_writes() const;

  const Signature& signature;
  Placement placement;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Operand> saved;
  std::vector<Operand> upstream;
  std::vector<Operand> gradients;
  /// Per input: its tangent, or in a double backward pass its cotangent.
  std::vector<Operand> input_directions;
  /// Per output: its tangent, or in a double backward pass the gradient of its upstream gradient.
  std::vector<Operand> output_directions;
  std::vector<int> unwanted;
  std::map<int, Tensor> handed_gradients;
  /// Loads and stores out of bounds that a kernel's interpreter saw, in words.
  std::vector<std::string> reported_strays;
  std::any workspace;
  std::optional<Perturbation> perturbation;
  /// The forward kernel runs for a finite difference, and no other will follow.
  bool is_probe = false;
  bool is_rerun = true;
  std::uint64_t seed = 0;
};

/// For operands that are written no more.
std::vector<Tensor> contents_of(const std::vector<Operand>& operands);

}  // namespace gradcheck::detail
