#include <cmath>

#include <gradcheck/engine/misshapen_gradient.hpp>
#include <gradcheck/engine/plan/kernel_answers.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

// The case is not about this kernel, so its failures only rule it out.
std::optional<KernelRun> KernelAnswers::run_in_f64(Index draw,
                                                   const std::vector<std::vector<double>>& inputs) {
  if (!wide_) wide_ = kernels_.widened(kernels_.device());
  if (!wide_) return std::nullopt;
  std::vector<Tensor> moved;
  for (const std::vector<double>& values : inputs) {
    const Slot& slot = wide_->signature().inputs[moved.size()];
    moved.emplace_back(slot.dtype, slot.shape, values);
  }
  try {
    const CaseKernels kernels = moved.empty() ? *wide_ : wide_->at(std::move(moved));
    KernelRun run = draw == 0 ? kernels.run_unwatched(upstream_)
                              : kernels.run_unwatched(with_random_signs(
                                    upstream_, random_.stream("signs").stream(draw)));
    run.drop_outputs();
    return run;
  } catch (const OpFailure&) {
    return std::nullopt;
  } catch (const MisshapenGradient&) {
    return std::nullopt;
  } catch (const DeviceOutOfMemory&) {
    return std::nullopt;
  }
}

std::optional<Views> KernelAnswers::in_f64() {
  if (!first_wide_run_) first_wide_run_ = run_in_f64(0, {});
  return *first_wide_run_ ? std::optional((*first_wide_run_)->gradients()) : std::nullopt;
}

std::vector<double> KernelAnswers::in_f64(int input, Index draw,
                                          const std::vector<std::vector<double>>& inputs) {
  const auto values_of = [&](const Views& gradients) {
    std::vector<double> values(gradients[input].size());
    Backend::of(gradients[input].device())
        .download(values.data(), gradients[input].raw(), values.size() * sizeof(double));
    return values;
  };
  if (draw == 0 && inputs.empty()) {
    const std::optional<Views> gradients = in_f64();
    return gradients ? values_of(*gradients) : std::vector<double>();
  }
  const std::optional<KernelRun> run = run_in_f64(draw, inputs);
  return run ? values_of(run->gradients()) : std::vector<double>();
}

Tensor KernelAnswers::rerun(int input, const std::vector<Tensor>* inputs,
                            const std::vector<Tensor>& upstream) const {
  return std::move(
      (inputs == nullptr ? kernels_ : kernels_.at(*inputs)).gradients(upstream)[input]);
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
