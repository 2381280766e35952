// What the kernels of all devices share. They compute in f32, or in f64 if any tensor is f64, and
// round once when they store, so each serves every dtype and every mix of them.
#pragma once

#include <string>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck::ops {

struct KernelPair {
  ForwardKernel forward;
  BackwardKernel backward;
};

bool needs_double(const ForwardCall& call);
bool needs_double(const BackwardCall& call);

/// From `Kernels::forward<T>` and `Kernels::backward<T>`, for float and double.
template <class Kernels>
KernelPair kernels_of() {
  return {[](const ForwardCall& call) {
            if (needs_double(call)) return Kernels::template forward<double>(call);
            Kernels::template forward<float>(call);
          },
          [](const BackwardCall& call) {
            if (needs_double(call)) return Kernels::template backward<double>(call);
            Kernels::template backward<float>(call);
          }};
}

/// In all four dtypes.
Op with_kernels(const Op& op, Device device, const KernelPair& kernels);

/// The kernels that `module` exports as gradcheck_kernels_<op>. It is loaded when one is called.
Op with_module_kernels(const Op& op, Device device, const std::string& module);

}  // namespace gradcheck::ops
