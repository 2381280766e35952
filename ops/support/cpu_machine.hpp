// Runs single-source kernels in OpenMP loops, and makes an Op of them. See machine.hpp.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ops/support/complex.hpp"
#include "ops/support/machine.hpp"

namespace gradcheck::ops {

class CpuMachine {
 public:
  explicit CpuMachine(const KernelCall& call);
  ~CpuMachine();

  const double* read(const ConstTensorView& view);
  double* write(const TensorView& view);
  double* scratch(Index size);

  template <class Body>
  void for_each(Index count, Index cost, const Body& body) const {
#pragma omp parallel for if (count > 1 && count * cost > kParallelWork)
    for (Index i = 0; i < count; ++i) body(i);
  }

  /// Rounds what write() gave out into its views.
  void finish() const;

 private:
  std::vector<std::vector<double>> buffers_;
  std::vector<std::pair<const double*, TensorView>> pending_;
};

/// Adds the reference and the CPU kernels of `Source` to what it declares.
template <class Source>
Op single_source_op(const std::string& name) {
  Op op = Source::declare(Op(name)).with_reference(
      [](auto in, auto out, const Attrs& attrs) { Source::reference(in, out, attrs); });
  if constexpr (requires { Source::kIsHolomorphic; }) op = ComplexElementwise<Source>::added_to(op);
  if constexpr (requires { &Source::template backward<CpuMachine>; }) {
    op = with_cpu_kernels(op, kernels_on<CpuMachine, Source>());
  }
  if constexpr (requires { &Source::template jvp<CpuMachine>; }) {
    op = op.with_jvp(float_dtypes(), Device::cpu(), on_machine(&Source::template jvp<CpuMachine>))
             .with_double_backward(float_dtypes(), Device::cpu(),
                                   on_machine(&Source::template double_backward<CpuMachine>))
             .with_thread_safe_kernels();
  }
  return op;
}

}  // namespace gradcheck::ops
