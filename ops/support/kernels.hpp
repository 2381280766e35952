// What the kernels of all devices share. They compute in f32 or f64, and round once when they
// store, so each serves every dtype and every mix of them.
#pragma once

#include <string>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck::ops {

/// Below this many operations a loop is not worth a team of threads.
inline constexpr Index kParallelWork = 1 << 14;

struct KernelPair {
  ForwardKernel forward;
  BackwardKernel backward;
};

bool needs_double(const ForwardCall& call);
bool needs_double(const BackwardCall& call);

/// From `Kernels::forward<T>` and `Kernels::backward<T>`. T is double if any tensor is f64, or else
/// float.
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

/// In all four dtypes, with the promise that they take any layout and are deterministic.
Op with_cpu_kernels(const Op& op, const KernelPair& kernels);

/// The kernels that `module` exports as gradcheck_kernels_<op>. It is loaded when one is called.
/// They take any layout.
Op with_module_kernels(const Op& op, Device device, const std::string& module);

}  // namespace gradcheck::ops
