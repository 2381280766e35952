#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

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
  frame.seed = point.seed;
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

std::vector<Tensor> gradients_of(Frame& frame) {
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
               const Slots& slots, const Views& originals) {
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

Views views_of_either(const std::vector<Operand>& operands, const std::vector<Tensor>& or_else) {
  Views views = views_of(or_else);
  for (const Operand& operand : operands) views.push_back(operand.real_form());
  return views;
}

void move_to_host(std::vector<Operand>& operands, std::vector<Tensor>& tensors) {
  if (!operands.empty()) tensors = contents_of(std::exchange(operands, {}));
}

void prepare_gradients(Frame& frame, const KernelOptions& options, ChangeLog& changes) {
  add_gradients(frame);
  for (std::size_t i = 0; i < options.initial_gradients.size(); ++i)
    frame.gradients[i].assign(options.initial_gradients[i]);
  if (!options.in_place) return;
  const Operand& shared = shared_operand(frame, *options.in_place);
  Operand& gradient = frame.gradients[options.in_place->input];
  // Where the two do not fit, a framework allocates as usual.
  if (shared.view().shape() == gradient.view().shape() &&
      shared.view().dtype() == gradient.view().dtype()) {
    gradient = shared;
    changes.excuse(shared);
  }
}

void require_no_stray_writes(const Frame& frame, std::string_view who) {
  const std::vector<std::string> strays = frame.stray_writes();
  if (!strays.empty()) throw OpFailure(fmt::format("{}: {}", who, strays.front()));
}

}  // namespace

KernelRun::KernelRun(const KernelPoint& point, const std::vector<Tensor>& upstream, Watch watch,
                     const KernelOptions& options) {
  const Signature& signature = point.signature;
  Frame frame(signature, point.device, options.layout);
  frame.unwanted = options.unwanted;
  std::optional<Index> only = options.layout_only_of;
  run_forward(frame, point, only);
  for (std::size_t k = 0; k < options.stored.size(); ++k) {
    (k < frame.outputs.size() ? frame.outputs[k] : frame.saved[k - frame.outputs.size()])
        .assign(options.stored[k]);
  }
  outputs_ = frame.outputs;
  saved_ = frame.saved;
  ChangeLog changes;
  if (watch == Watch::On) {
    changes.compare("forward", "the input", frame.inputs, signature.inputs, views_of(point.inputs));
  }
  const bool watches_results = watch == Watch::On && !frame.copies_results();
  if (watches_results) {
    for (Operand& operand : outputs_) operand = operand.copy();
    for (Operand& operand : saved_) operand = operand.copy();
  }

  if (only) *only -= std::ssize(point.inputs);
  frame.upstream = frame.lay_out(signature.outputs, upstream, only);
  prepare_gradients(frame, options, changes);
  if (const BackwardKernel backward = signature.op.backward(signature.dtype, point.device))
    frame.launch("the backward kernel", [&] { backward(BackwardCall(frame)); });
  if (frame.handed_gradients.empty()) {
    gradients_ = frame.gradients;
  } else {
    results_.gradients = gradients_of(frame);
  }
  if (watch == Watch::Off) return;

  changes.compare("backward", "the input", frame.inputs, signature.inputs, views_of(point.inputs));
  if (watches_results) {
    changes.compare("backward", "the output", frame.outputs, signature.outputs, outputs());
    changes.compare("backward", "the saved value", frame.saved, signature.saved,
                    views_of_either(saved_, {}));
  }
  changes.compare("backward", "the upstream gradient of", frame.upstream, signature.outputs,
                  views_of(upstream));
  results_.stray_writes = frame.stray_writes();
  results_.changed_tensors = std::move(changes.sentences);
}

Views KernelRun::outputs() const { return views_of_either(outputs_, results_.outputs); }

Views KernelRun::gradients() const { return views_of_either(gradients_, results_.gradients); }

const std::vector<Tensor>& KernelRun::gradients_on_host() const {
  move_to_host(gradients_, results_.gradients);
  return results_.gradients;
}

const KernelResults& KernelRun::on_host() const& {
  move_to_host(outputs_, results_.outputs);
  move_to_host(saved_, results_.saved);
  gradients_on_host();
  return results_;
}

KernelResults KernelRun::on_host() && {
  std::as_const(*this).on_host();
  return std::move(results_);
}

std::vector<Tensor> KernelRun::take_gradients() && {
  gradients_on_host();
  return std::move(results_.gradients);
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
  return {gradients_of(frame), contents_of(frame.output_directions)};
}

}  // namespace gradcheck::detail
