// Runs of a kernel that rounds stochastically, under several seeds. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/case_kernels.hpp>

namespace gradcheck::detail {

/// Of each element, over three seeds. Even a value that the format holds is moved by a whole level
/// once in millions, when its scaling or the addition of the random bits is rounded.
KernelResults median_over_seeds(const CaseKernels& kernels, const std::vector<Tensor>& upstream);

/// Per input.
struct MeanOverSeeds {
  /// It takes few runs if the gradients stay the same.
  MeanOverSeeds(const CaseKernels& kernels, const std::vector<Tensor>& upstream, Random random);

  /// In f64.
  std::vector<Tensor> gradients;
  /// The rms of a run's distance from the first, over that of the mean.
  std::vector<double> spreads;
};

}  // namespace gradcheck::detail
