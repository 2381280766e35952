#include "ops/support/kernels.hpp"

#include <gradcheck/device/module.hpp>

namespace gradcheck::ops {
namespace {

template <class Call>
bool has_f64_input_or_output(const Call& call) {
  bool found = false;
  for (int i = 0; i < call.input_count(); ++i) found |= call.input(i).dtype() == DType::F64;
  for (int i = 0; i < call.output_count(); ++i) found |= call.output(i).dtype() == DType::F64;
  return found;
}

Op with_kernels(const Op& op, Device device, const KernelPair& kernels) {
  return op.with_forward(float_dtypes(), device, kernels.forward)
      .with_backward(float_dtypes(), device, kernels.backward)
      .with_layouts(all_layouts());
}

}  // namespace

bool needs_double(const ForwardCall& call) { return has_f64_input_or_output(call); }

bool needs_double(const BackwardCall& call) {
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.wants_gradient(i) && call.gradient(i).dtype() == DType::F64) return true;
  }
  return has_f64_input_or_output(call);
}

Op with_cpu_kernels(const Op& op, const KernelPair& kernels) {
  return with_kernels(op, Device::cpu(), kernels).with_thread_safe_kernels().with_determinism();
}

Op with_module_kernels(const Op& op, Device device, const std::string& module) {
  const auto load = [module, symbol = "gradcheck_kernels_" + op.name()] {
    KernelPair kernels;
    detail::module_function<void(KernelPair&)>(module, symbol)(kernels);
    return kernels;
  };
  return with_kernels(op, device,
                      {[load](const ForwardCall& call) { load().forward(call); },
                       [load](const BackwardCall& call) { load().backward(call); }});
}

}  // namespace gradcheck::ops
