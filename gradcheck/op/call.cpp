#include <gradcheck/core/text.hpp>
#include <gradcheck/op/call.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/reference.hpp>

namespace gradcheck {
namespace {

using detail::Buffer;

Buffer& pick(std::vector<Buffer>& buffers, std::string_view kind, int index) {
  if (index < 0 || index >= std::ssize(buffers)) {
    detail::throw_bad_tensor(kind, index, buffers.size());
  }
  return buffers[index];
}

Buffer& pick_saved(detail::Frame& frame, std::string_view name) {
  return frame.saved[detail::find_saved(frame.signature.saved_names, name)];
}

void require_gradient(const BackwardCall& call, int input) {
  if (!call.wants_gradient(input)) detail::throw_error("input {} gets no gradient", input);
}

}  // namespace

DType KernelCall::dtype() const { return frame_->signature.dtype; }
Device KernelCall::device() const { return frame_->device; }
Stream KernelCall::stream() const { return detail::Backend::of(frame_->device).stream(); }
const Attrs& KernelCall::attrs() const { return frame_->signature.attrs; }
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

ConstTensorView BackwardCall::output(int index) const {
  return pick(frame_->outputs, "output", index).view();
}

ConstTensorView BackwardCall::saved(std::string_view name) const {
  return pick_saved(*frame_, name).view();
}

ConstTensorView BackwardCall::upstream(int output) const {
  return pick(frame_->upstream, "output", output).view();
}

bool BackwardCall::wants_gradient(int input) const {
  pick(frame_->inputs, "input", input);
  return frame_->signature.inputs[input].differentiable;
}

TensorView BackwardCall::gradient(int input) const {
  require_gradient(*this, input);
  return frame_->gradients[input].view();
}

void BackwardCall::set_gradient(int input, Tensor gradient) const {
  require_gradient(*this, input);
  frame_->handed_gradients[input] = std::move(gradient);
}

const std::any& BackwardCall::any_workspace() const { return frame_->workspace; }

}  // namespace gradcheck
