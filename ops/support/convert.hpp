// Copies between a view on the CPU, of any dtype, and contiguous values. Loads follow strides.
#pragma once

#include <complex>
#include <vector>

#include <gradcheck/device/view.hpp>

namespace gradcheck::ops {

void load(const ConstTensorView& view, float* values);
void load(const ConstTensorView& view, double* values);
void store(const float* values, const TensorView& view);
void store(const double* values, const TensorView& view);

/// A real view is read with no imaginary part, and is given the real part.
void load(const ConstTensorView& view, std::complex<double>* values);
void store(const std::complex<double>* values, const TensorView& view);

/// An integer input of any width.
std::vector<Index> load_indices(const ConstTensorView& view);

}  // namespace gradcheck::ops
