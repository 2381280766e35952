#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/plan/seeded_runs.hpp>
#include <gradcheck/engine/policy.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

KernelResults median_over_seeds(const CaseKernels& kernels, const std::vector<Tensor>& upstream) {
  std::array<KernelResults, 3> runs;
  for (std::size_t seed = 0; seed < runs.size(); ++seed)
    runs[seed] = kernels.run_with_seed(upstream, seed).on_host();
  for (const auto tensors : {&KernelResults::outputs, &KernelResults::gradients}) {
    for (std::size_t k = 0; k < (runs[0].*tensors).size(); ++k) {
      Tensor& first = (runs[0].*tensors)[k];
      if (!is_float(first.dtype()) || !first.non_finite_positions().empty()) continue;
      first = tabulate(first.dtype(), first.shape(), [&](Index i) {
        const double second = (runs[1].*tensors)[k].at(i);
        const double third = (runs[2].*tensors)[k].at(i);
        return std::clamp(first.at(i), std::fmin(second, third), std::fmax(second, third));
      });
    }
  }
  return runs[0];
}

MeanOverSeeds::MeanOverSeeds(const CaseKernels& kernels, const std::vector<Tensor>& upstream,
                             Random random)
    : gradients(kernels.gradients(upstream)), spreads(gradients.size()) {
  constexpr Index kLeastSeeds = 8;
  std::vector<std::vector<double>> firsts(gradients.size());
  std::ranges::transform(gradients, firsts.begin(), &Tensor::values);
  std::vector<std::vector<double>> sums = firsts;
  Index runs = 1;
  for (; runs < (std::ranges::max(spreads) > 0 ? kPolicy.stochastic_seeds : kLeastSeeds); ++runs) {
    const std::vector<Tensor> more =
        kernels.run_with_seed(upstream, random.bits(runs)).take_gradients();
    for (std::size_t k = 0; k < sums.size(); ++k) {
      std::vector<double> values = more[k].values();
      for (std::size_t i = 0; i < values.size(); ++i) {
        sums[k][i] += values[i];
        values[i] -= firsts[k][i];
      }
      spreads[k] = std::hypot(spreads[k], root_mean_square(values));
    }
  }
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (double& sum : sums[k]) sum /= static_cast<double>(runs);
    gradients[k] = Tensor(DType::F64, gradients[k].shape(), sums[k]);
    if (spreads[k] > 0) spreads[k] /= std::sqrt(runs - 1) * root_mean_square(sums[k]);
  }
}

}  // namespace gradcheck::detail
