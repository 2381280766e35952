#include "ops/support/cpu_machine.hpp"

#include "ops/support/convert.hpp"

namespace gradcheck::ops {

CpuMachine::CpuMachine(const KernelCall& /*call*/) {}
CpuMachine::~CpuMachine() = default;

const double* CpuMachine::read(const ConstTensorView& view) {
  if (view.dtype() == DType::F64 && view.is_contiguous()) return view.data<double>();
  double* const values = scratch(view.size());
  load(view, values);
  return values;
}

double* CpuMachine::write(const TensorView& view) {
  if (view.dtype() == DType::F64) return view.data<double>();
  double* const values = scratch(view.size());
  pending_.emplace_back(values, view);
  return values;
}

double* CpuMachine::scratch(Index size) { return buffers_.emplace_back(size).data(); }

void CpuMachine::finish() const {
  for (const auto& [values, view] : pending_) store(values, view);
}

}  // namespace gradcheck::ops
