#include <algorithm>
#include <cmath>
#include <set>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {
namespace {

void stand_in_for_forward(const Frame& frame, std::span<const double> results) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  const Signature& signature = frame.signature;
  const bool outputs_have_nan =
      std::ranges::any_of(results.first(total_size(signature.outputs)), is_nan);
  const auto fill = [&](const Operand& operand, const Slot& slot) {
    operand.assign(tabulate(slot.dtype, slot.shape, [&](Index i) { return results[i]; }));
    results = results.subspan(slot.shape.size());
  };
  for (std::size_t k = 0; k < frame.outputs.size(); ++k)
    fill(frame.outputs[k], signature.outputs[k]);
  for (std::size_t k = 0; k < frame.saved.size(); ++k) {
    const Slot& slot = signature.saved[k];
    const auto values = results.first(slot.shape.size());
    if (!outputs_have_nan && !values.empty() && std::ranges::all_of(values, is_nan)) {
      throw OpFailure(fmt::format(
          "nothing computes the saved value '{0}': assign out.saved(\"{0}\") in the reference, or "
          "add a forward kernel",
          slot.name));
    }
    fill(frame.saved[k], slot);
  }
}

void run_forward(Frame& frame, const KernelPoint& point,
                 std::optional<Index> layout_only_of = std::nullopt) {
  const Signature& signature = point.signature;
  frame.perturbation = point.perturbation;
  frame.is_rerun = point.is_rerun;
  frame.inputs = frame.lay_out(signature.inputs, point.inputs, layout_only_of);
  frame.add_results();
  if (const ForwardKernel forward = signature.op.forward(signature.dtype, point.device)) {
    frame.launch("the forward kernel", [&] { forward(ForwardCall(frame)); });
  } else {
    stand_in_for_forward(frame, point.precise_results);
  }
}

void add_gradients(Frame& frame) {
  frame.gradients = frame.allocate(frame.signature.gradient_slots());
  for (int input = 0; input < std::ssize(frame.gradients); ++input) {
    if (frame.signature.op.accumulates(input)) frame.gradients[input].buffer().fill_with_zeros();
  }
}

std::vector<Tensor> take_gradients(Frame& frame) {
  std::vector<Tensor> gradients = contents_of(frame.gradients);
  for (auto& [input, gradient] : frame.handed_gradients) {
    const bool is_split = frame.signature.inputs[input].is_complex && is_complex(gradient.dtype());
    gradients[input] = is_split ? gradient.parts() : std::move(gradient);
  }
  return gradients;
}

const Operand& shared_operand(const Frame& frame, const InPlace& in_place) {
  const std::vector<Operand>& operands = in_place.over == InPlace::Over::Upstream ? frame.upstream
                                         : in_place.over == InPlace::Over::Output ? frame.outputs
                                                                                  : frame.inputs;
  if (in_place.index < 0 || in_place.index >= std::ssize(operands) || in_place.input < 0 ||
      in_place.input >= std::ssize(frame.gradients)) {
    throw OpFailure("with_in_place() names a tensor that the case does not have");
  }
  return operands[in_place.index];
}

/// Lists the tensors that kernels were given to read, and changed. Each is listed once.
class ChangeLog {
 public:
  template <class Slots>
  void compare(std::string_view kernel, std::string_view kind, const std::vector<Operand>& operands,
               const Slots& slots, const std::vector<Tensor>& originals) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (excused_.contains(&operands[i])) continue;
      const std::optional<Index> position = operands[i].find_change(originals[i]);
      if (!position) continue;
      excuse(operands[i]);
      sentences.push_back(fmt::format("the {} kernel changed {} {}, from [{}]", kernel, kind,
                                      slots[i].name,
                                      join(slots[i].kernel_shape().coordinates(*position), ", ")));
    }
  }
  void excuse(const Operand& operand) { excused_.insert(&operand); }

  std::vector<std::string> sentences;

 private:
  std::set<const Operand*> excused_;
};

void require_no_stray_writes(const Frame& frame, std::string_view who) {
  const std::vector<std::string> strays = frame.stray_writes();
  if (!strays.empty()) throw OpFailure(fmt::format("{}: {}", who, strays.front()));
}

}  // namespace

KernelResults run_kernels(const KernelPoint& point, const std::vector<Tensor>& upstream,
                          const KernelOptions& options) {
  const Signature& signature = point.signature;
  Frame frame(signature, point.device, options.layout);
  frame.unwanted = options.unwanted;
  std::optional<Index> only = options.layout_only_of;
  run_forward(frame, point, only);
  ChangeLog changes;
  changes.compare("forward", "the input", frame.inputs, signature.inputs, point.inputs);
  for (std::size_t k = 0; k < options.stored.size(); ++k) {
    (k < frame.outputs.size() ? frame.outputs[k] : frame.saved[k - frame.outputs.size()])
        .assign(options.stored[k]);
  }
  KernelResults results;
  results.outputs = contents_of(frame.outputs);
  results.saved = contents_of(frame.saved);

  if (only) *only -= std::ssize(point.inputs);
  frame.upstream = frame.lay_out(signature.outputs, upstream, only);
  add_gradients(frame);
  for (std::size_t i = 0; i < options.initial_gradients.size(); ++i)
    frame.gradients[i].assign(options.initial_gradients[i]);
  if (options.in_place) {
    const Operand& shared = shared_operand(frame, *options.in_place);
    Operand& gradient = frame.gradients[options.in_place->input];
    // Where the two do not fit, a framework allocates as usual.
    if (shared.view().shape() == gradient.view().shape() &&
        shared.view().dtype() == gradient.view().dtype()) {
      gradient = shared;
      changes.excuse(shared);
    }
  }
  if (const BackwardKernel backward = signature.op.backward(signature.dtype, point.device))
    frame.launch("the backward kernel", [&] { backward(BackwardCall(frame)); });

  changes.compare("backward", "the input", frame.inputs, signature.inputs, point.inputs);
  changes.compare("backward", "the output", frame.outputs, signature.outputs, results.outputs);
  changes.compare("backward", "the saved value", frame.saved, signature.saved, results.saved);
  changes.compare("backward", "the upstream gradient of", frame.upstream, signature.outputs,
                  upstream);
  results.gradients = take_gradients(frame);
  results.stray_writes = frame.stray_writes();
  results.changed_tensors = std::move(changes.sentences);
  return results;
}

std::vector<Tensor> run_jvp(const KernelPoint& point, const std::vector<Tensor>& tangents) {
  const Signature& signature = point.signature;
  Frame frame(signature, point.device);
  run_forward(frame, point);
  frame.input_directions = frame.lay_out(signature.tangent_slots(), tangents);
  frame.output_directions = frame.allocate(signature.outputs);
  frame.launch("the JVP kernel",
               [&] { signature.op.jvp(signature.dtype, point.device)(JvpCall(frame)); });
  require_no_stray_writes(frame, "the JVP kernel");
  return contents_of(frame.output_directions);
}

SecondGradients run_double_backward(const KernelPoint& point, const std::vector<Tensor>& upstream,
                                    const std::vector<Tensor>& cotangents) {
  const Signature& signature = point.signature;
  Frame frame(signature, point.device);
  run_forward(frame, point);
  frame.upstream = frame.lay_out(signature.outputs, upstream);
  frame.input_directions = frame.lay_out(signature.gradient_slots(), cotangents);
  frame.output_directions = frame.allocate(signature.outputs);
  add_gradients(frame);
  frame.launch("the double backward kernel", [&] {
    signature.op.double_backward(signature.dtype, point.device)(DoubleBackwardCall(frame));
  });
  require_no_stray_writes(frame, "the double backward kernel");
  return {take_gradients(frame), contents_of(frame.output_directions)};
}

}  // namespace gradcheck::detail
