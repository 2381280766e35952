// Ways to spoil a right kernel.
#pragma once

#include <functional>
#include <vector>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck::testing {

using Values = std::vector<double>;
/// Changes one input's gradient, which is then rounded to its dtype again.
using Spoil = std::function<void(Values& gradient)>;

/// `op`, whose backward kernels go on to apply `spoil` to the gradient of `input`.
Op spoiled(const Op& op, int input, const Spoil& spoil);

Spoil scaled_by(double factor);
/// Adds `fraction` of the gradient's rms to one element.
Spoil off_by_rms(Index position, double fraction);
/// Zeroes the element whose magnitude is nearest the rms, and reports its position in the first
/// run.
Spoil typical_element_zeroed(Index* position = nullptr);

/// The one fault that NumericalConsistency found. Throws if it found none, or several.
Fault only_fault(const Result& result);

}  // namespace gradcheck::testing
