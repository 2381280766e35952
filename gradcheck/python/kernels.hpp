// An op's kernels, as calls of a Python object. _kernels.py has the protocol.
#pragma once

#include <gradcheck/op/call.hpp>
#include <gradcheck/op/perturbation.hpp>
#include <gradcheck/python/callbacks.hpp>

namespace gradcheck::python {

/// What Python gets of a Perturbation. It counts the tensors that it has moved.
struct Perturber {
  /// Takes and gives contiguous arrays on the host. `unrounded` may be None.
  nb::object moved(nb::handle rounded, nb::handle unrounded);

  detail::Perturbation perturbation;
  Index count = 0;
};

/// Both members must outlive the kernels.
struct PythonKernels {
  ForwardKernel forward() const;
  BackwardKernel backward() const;
  JvpKernel jvp() const;
  DoubleBackwardKernel double_backward() const;
  /// For a surrogate: its forward kernel, with the detached values that it has at `inputs`.
  ForwardKernel forward_held_at(const std::vector<Tensor>& inputs) const;
  /// Runs its own forward pass first.
  BackwardKernel backward_alone() const;

  nb::handle kernels;
  Callbacks* callbacks;
};

}  // namespace gradcheck::python
