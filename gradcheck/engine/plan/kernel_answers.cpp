#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/misshapen_gradient.hpp>
#include <gradcheck/engine/plan/kernel_answers.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

// The case is not about this kernel, so its failures only rule it out.
std::vector<double> KernelAnswers::in_f64(int input, Index draw,
                                          const std::vector<std::vector<double>>& inputs) {
  if (!wide_) wide_ = kernels_.widened(kernels_.device());
  if (!wide_) return {};
  std::vector<Tensor> moved;
  for (const std::vector<double>& values : inputs) {
    const Tensor& own = wide_->inputs()[moved.size()];
    moved.emplace_back(own.dtype(), own.shape(), values);
  }
  try {
    return (moved.empty() ? *wide_ : wide_->at(std::move(moved)))
        .gradients(widened(
            draw == 0 ? upstream_
                      : with_random_signs(upstream_, random_.stream("signs").stream(draw))))[input]
        .values();
  } catch (const OpFailure&) {
    return {};
  } catch (const MisshapenGradient&) {
    return {};
  }
}

bool KernelAnswers::ignores_upstream(int input, const Tensor& gradient) const {
  std::vector<Tensor> upstream = upstream_;
  for (Tensor& tensor : upstream) {
    const std::vector<double> values = tensor.values();
    tensor = tabulate(tensor.dtype(), tensor.shape(), [&](Index i) {
      return (values[i] == 0 && is_float(tensor.dtype()) ? 1 : 0) - values[i] / 2;
    });
  }
  return kernels_.gradients(upstream)[input] == gradient;
}

std::vector<double> KernelAnswers::elsewhere(int input, const std::vector<double>& values) const {
  std::vector<Tensor> inputs = kernels_.inputs();
  inputs[input] = Tensor(inputs[input].dtype(), inputs[input].shape(), values);
  try {
    return kernels_.at(std::move(inputs)).gradients(upstream_)[input].values();
  } catch (const OpFailure&) {
    return std::vector<double>(values.size(), NAN);  // They may lie outside an undeclared domain.
  }
}

}  // namespace gradcheck::detail
