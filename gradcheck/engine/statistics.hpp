// Summaries of magnitudes. Each ignores values that are not finite, and is 0 if none is left.
// Private.
#pragma once

#include <vector>

#include <gradcheck/engine/passes/executor.hpp>

namespace gradcheck::detail {

/// Values on any device, which it does not own.
struct Column {
  Column(const std::vector<double>& values) : data(values.data()), size(std::ssize(values)) {}
  Column(const DeviceArray<double>& values)
      : executor(values.executor()), data(values.data()), size(values.size()) {}

  Executor executor;
  const double* data;
  Index size;
};

/// Of the floating-point tensors among these, on their own devices. They are contiguous.
bool are_finite(std::span<const ConstTensorView> tensors);
double largest_magnitude(std::span<const ConstTensorView> tensors);
double largest_magnitude(const std::vector<Tensor>& tensors);

/// The magnitudes of the nonzero values that are at least `lowest`. The others are left out.
DeviceArray<double> nonzero_magnitudes(const Column& values, double lowest = -HUGE_VAL);

/// The first, if several are as large.
Index position_of_largest(const Column& values);
double root_mean_square(const Column& values);

/// The magnitude that `fraction` of the values do not exceed. Of many values, it is that of a
/// sample, unless `fraction` is 1.
double quantile(const Column& values, double fraction);
double quantile_of_nonzero(const Column& values, double fraction);
double median_of_nonzero(const Column& values);

/// The octaves that hold any value: the zeros first, and then upwards.
std::vector<Octave> octaves_of(const Column& values);

/// What the bulk of the nonzero values lies below: 16 times their median. Values that are spread
/// over many orders, as a sharp softmax's are, have no bulk. For them it is at least the level
/// below which they add up to nothing.
double bulk_magnitude(const Column& values);

/// The rms, but at most the bulk's magnitude, so that a few large values cannot hide the others.
double typical_magnitude(const Column& values);

/// `size`, but not far above the smallest values, since masks may be most of them.
double size_beside_masks(const Column& values, double size);

/// The largest, but for a few saturated elements, whose budget the rounding of their output sets.
double largest_ordinary(const Column& budgets);

}  // namespace gradcheck::detail
