#include <gradcheck/op/frame.hpp>
#include <gradcheck/python/arrays.hpp>
#include <gradcheck/python/kernels.hpp>

namespace gradcheck::python {
namespace {

using detail::Frame;
using detail::Operand;

// A view cannot keep its memory alive, and a traceback may hold a tensor long after the call.
Frame& frame_of(const KernelCall& call) {
  struct Opened : KernelCall {
    explicit Opened(const KernelCall& call) : KernelCall(call) {}
    Frame& frame() const { return *frame_; }
  };
  return Opened(call).frame();
}

/// What the forward pass left. The engine drops it without the GIL.
using State = std::shared_ptr<nb::object>;

State keep(nb::object state) {
  return {new nb::object(std::move(state)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

template <class IsGiven>
nb::list arrays_of(const std::vector<Operand>& operands, const IsGiven& is_given) {
  nb::list arrays;
  for (int i = 0; i < std::ssize(operands); ++i)
    arrays.append(is_given(i) ? shared_array(operands[i]) : nb::none());
  return arrays;
}

nb::list arrays_of(const std::vector<Operand>& operands) {
  return arrays_of(operands, [](int) { return true; });
}

nb::list directions_of(const Frame& frame) {
  return arrays_of(frame.input_directions,
                   [&](int i) { return frame.signature.inputs[i].differentiable; });
}

nb::object perturber_of(const Frame& frame) {
  return frame.perturbation ? nb::cast(Perturber{*frame.perturbation}) : nb::none();
}

nb::list wanted_of(const BackwardCall& call) {
  nb::list wanted;
  for (int i = 0; i < call.input_count(); ++i) wanted.append(call.wants_gradient(i));
  return wanted;
}

// None stands for zeros.
void take_results(nb::handle arrays, const std::vector<Operand>& operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const nb::object array = arrays[i]; array.is_none()) {
      operands[i].buffer().fill_with_zeros();
    } else {
      copy_into(operands[i].view(), array);
    }
  }
}

void take_strays(nb::handle kernels, Frame& frame) {
  for (const nb::handle sentence : kernels.attr("take_stray_accesses")())
    frame.reported_strays.emplace_back(nb::str(sentence).c_str());
}

}  // namespace

nb::object Perturber::moved(nb::handle rounded, nb::handle unrounded) {
  const auto real_form = [](const Tensor& tensor) {
    return is_complex(tensor.dtype()) ? tensor.parts() : tensor;
  };
  const Tensor values = copy_of(rounded);
  const std::optional<Tensor> exact =
      unrounded.is_none() ? std::nullopt : std::optional(real_form(copy_of(unrounded)));
  const Tensor parts = real_form(values);
  const Tensor result = perturbation.moved(
      parts, exact && exact->shape() == parts.shape() ? &*exact : nullptr, count++);
  return owning_array(is_complex(values.dtype()) ? Tensor::from_parts(result) : result);
}

ForwardKernel PythonKernels::forward() const {
  return [*this](const ForwardCall& call) {
    Frame& frame = frame_of(call);
    callbacks->call([&] {
      kernels.attr("seed") = call.seed();
      if (frame.is_probe) {
        const nb::object outputs = kernels.attr("evaluate")(arrays_of(frame.inputs));
        if (!outputs.is_none()) return take_results(outputs, frame.outputs);
        for (const Operand& output : frame.outputs) output.buffer().fill_with_poison();
        return;
      }
      const nb::object results =
          kernels.attr("forward")(arrays_of(frame.inputs), perturber_of(frame));
      take_results(nb::object(results[0]), frame.outputs);
      call.set_workspace(keep(results[1]));
      take_strays(kernels, frame);
    });
  };
}

BackwardKernel PythonKernels::backward() const {
  return [*this](const BackwardCall& call) {
    Frame& frame = frame_of(call);
    callbacks->call([&] {
      take_results(kernels.attr("backward")(*call.workspace<State>(), arrays_of(frame.upstream),
                                            wanted_of(call)),
                   frame.gradients);
      take_strays(kernels, frame);
    });
  };
}

ForwardKernel PythonKernels::forward_held_at(const std::vector<Tensor>& inputs) const {
  struct Held {
    std::vector<Tensor> inputs;
    State kernels{};
  };
  return [*this, held = std::make_shared<Held>(inputs)](const ForwardCall& call) {
    if (!held->kernels) {
      callbacks->call([&] {
        nb::list arrays;
        for (const detail::Slot& slot : frame_of(call).signature.inputs)
          arrays.append(owning_array(slot.kernel_form(held->inputs[arrays.size()])));
        held->kernels = keep(kernels.attr("held_at")(arrays));
      });
    }
    PythonKernels{*held->kernels, callbacks}.forward()(call);
  };
}

BackwardKernel PythonKernels::backward_alone() const {
  return [*this](const BackwardCall& call) {
    const Frame& frame = frame_of(call);
    callbacks->call([&] {
      const nb::object results = kernels.attr("forward")(arrays_of(frame.inputs), nb::none());
      take_results(kernels.attr("backward")(results[1], arrays_of(frame.upstream), wanted_of(call)),
                   frame.gradients);
    });
  };
}

JvpKernel PythonKernels::jvp() const {
  return [*this](const JvpCall& call) {
    const Frame& frame = frame_of(call);
    callbacks->call([&] {
      kernels.attr("seed") = call.seed();
      take_results(
          kernels.attr("jvp")(arrays_of(frame.inputs), directions_of(frame), perturber_of(frame)),
          frame.output_directions);
    });
  };
}

DoubleBackwardKernel PythonKernels::double_backward() const {
  return [*this](const DoubleBackwardCall& call) {
    const Frame& frame = frame_of(call);
    callbacks->call([&] {
      kernels.attr("seed") = call.seed();
      const nb::object results =
          kernels.attr("double_backward")(arrays_of(frame.inputs), arrays_of(frame.upstream),
                                          directions_of(frame), perturber_of(frame));
      take_results(nb::object(results[0]), frame.gradients);
      take_results(nb::object(results[1]), frame.output_directions);
    });
  };
}

}  // namespace gradcheck::python
