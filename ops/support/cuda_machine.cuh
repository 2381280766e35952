// Runs single-source kernels with a CUDA thread for each item. See machine.hpp.
#pragma once

#include <utility>
#include <vector>

#include "ops/support/cuda.cuh"
#include "ops/support/machine.hpp"

namespace gradcheck::ops::cuda {

template <class Body>
__global__ void call_for_each(Body body, Index count) {
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) body(i);
}

class CudaMachine {
 public:
  explicit CudaMachine(const KernelCall& call) : call_(call) {}

  const double* read(const ConstTensorView& view) {
    if (view.dtype() == DType::F64 && view.is_contiguous()) return view.data<double>();
    return buffers_.emplace_back(Scratch<double>::copy_of(call_, view)).data();
  }

  double* write(const TensorView& view) {
    if (view.dtype() == DType::F64) return view.data<double>();
    return pending_.emplace_back(Scratch<double>(call_, view.size()), Writer<double>(view))
        .first.data();
  }

  double* scratch(Index size) { return buffers_.emplace_back(call_, size).data(); }

  template <class Body>
  void for_each(Index count, Index /*cost*/, const Body& body) const {
    launch_threads(call_for_each<Body>, count, call_.stream(), body, count);
  }

  /// Rounds what write() gave out into its views.
  void finish() const {
    for (const auto& [values, writer] : pending_) values.store(writer);
  }

 private:
  KernelCall call_;
  std::vector<Scratch<double>> buffers_;
  std::vector<std::pair<Scratch<double>, Writer<double>>> pending_;
};

}  // namespace gradcheck::ops::cuda
