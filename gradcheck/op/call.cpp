#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/call.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/reference.hpp>

namespace gradcheck {
namespace {

using detail::Operand;

const Operand& pick(const std::vector<Operand>& operands, std::string_view kind, int index) {
  if (index < 0 || index >= std::ssize(operands)) {
    detail::throw_bad_tensor(kind, index, operands.size());
  }
  return operands[index];
}

const Operand& pick_saved(const detail::Frame& frame, std::string_view name) {
  return frame.saved[detail::find_saved(frame.signature.saved_names, name)];
}

bool is_differentiable(const detail::Frame& frame, int input) {
  pick(frame.inputs, "input", input);
  return frame.signature.inputs[input].differentiable;
}

void require_gradient(const detail::Frame& frame, int input) {
  if (!is_differentiable(frame, input)) detail::throw_error("input {} gets no gradient", input);
}

}  // namespace

DType KernelCall::dtype() const { return frame_->signature.dtype; }
Device KernelCall::device() const { return frame_->placement.device; }
Stream KernelCall::stream() const { return detail::Backend::of(frame_->placement.device).stream(); }
const Attrs& KernelCall::attrs() const { return frame_->signature.attrs; }
std::uint64_t KernelCall::seed() const { return frame_->seed; }
bool KernelCall::is_rerun() const { return frame_->is_rerun; }
int KernelCall::input_count() const { return static_cast<int>(frame_->inputs.size()); }
int KernelCall::output_count() const { return static_cast<int>(frame_->outputs.size()); }

ConstTensorView KernelCall::input(int index) const {
  return pick(frame_->inputs, "input", index).view();
}

TensorView ForwardCall::output(int index) const {
  return pick(frame_->outputs, "output", index).view();
}

TensorView ForwardCall::saved(std::string_view name) const {
  return pick_saved(*frame_, name).view();
}

void ForwardCall::set_workspace(std::any workspace) const {
  frame_->workspace = std::move(workspace);
}

ConstTensorView DerivativeCall::output(int index) const {
  return pick(frame_->outputs, "output", index).view();
}

ConstTensorView DerivativeCall::saved(std::string_view name) const {
  return pick_saved(*frame_, name).view();
}

ConstTensorView BackwardCall::upstream(int output) const {
  return pick(frame_->upstream, "output", output).view();
}

bool BackwardCall::wants_gradient(int input) const {
  return is_differentiable(*frame_, input) && std::ranges::count(frame_->unwanted, input) == 0;
}

TensorView BackwardCall::gradient(int input) const {
  require_gradient(*frame_, input);
  return frame_->gradients[input].view();
}

void BackwardCall::set_gradient(int input, Tensor gradient) const {
  require_gradient(*frame_, input);
  frame_->handed_gradients[input] = std::move(gradient);
}

const std::any& DerivativeCall::any_workspace() const { return frame_->workspace; }

ConstTensorView DoubleBackwardCall::cotangent(int input) const {
  require_gradient(*frame_, input);
  return frame_->input_directions[input].view();
}

TensorView DoubleBackwardCall::upstream_gradient(int output) const {
  return pick(frame_->output_directions, "output", output).view();
}

bool JvpCall::has_tangent(int input) const { return is_differentiable(*frame_, input); }

ConstTensorView JvpCall::tangent(int input) const {
  require_gradient(*frame_, input);
  return frame_->input_directions[input].view();
}

TensorView JvpCall::output_tangent(int output) const {
  return pick(frame_->output_directions, "output", output).view();
}

}  // namespace gradcheck
