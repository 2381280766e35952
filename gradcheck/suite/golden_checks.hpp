// The comparisons that a case carries, on the tensors of its first run. Private.
#pragma once

#include <vector>

#include <gradcheck/op/kernel_results.hpp>
#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

/// Throws unless each check names a tensor of the case, and fits it.
void require_fit(const std::vector<SpatialCheck>& checks, const Signature& signature);

/// One verdict on several comparisons.
PropertyResult result_of(const std::vector<Comparison>& comparisons);

/// The outputs and saved values by their names, and the gradients as "<input>.grad".
NamedTensors named_results(const Signature& signature, const KernelResults& results);

}  // namespace gradcheck::detail
