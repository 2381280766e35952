// Passes over plain arrays. Private.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/engine/passes/segments.hpp>

namespace gradcheck::detail::pass {

/// Marks a value that statistics leave out.
inline constexpr double kLeftOut = HUGE_VAL;

/// The elements that meet a condition.
struct Found {
  GRADCHECK_HOST_DEVICE void add_if(bool holds, Index element) {
    merge({holds ? 1 : 0, holds ? element : INT64_MAX});
  }
  GRADCHECK_HOST_DEVICE void merge(const Found& other) {
    count += other.count;
    first = std::min(first, other.first);
  }

  Index count = 0;
  Index first = INT64_MAX;
};

struct Total {
  GRADCHECK_HOST_DEVICE void merge(const Total& other) {
    count += other.count;
    sum += other.sum;
    largest = std::max(largest, other.largest);
  }

  Index count = 0;
  double sum = 0;
  double largest = 0;
};

struct Sum {
  GRADCHECK_HOST_DEVICE void merge(const Sum& other) { value += other.value; }

  double value = 0;
};

struct Widen {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const { to[i] = read(i); }

  GRADCHECK_HOST_DEVICE double read(Index i) const {
    if (dtype == DType::F64) return static_cast<const double*>(from)[i];
    if (dtype == DType::F32) return static_cast<const float*>(from)[i];
    if (dtype == DType::F16) return static_cast<const Float16*>(from)[i];
    if (dtype == DType::BF16) return static_cast<const BFloat16*>(from)[i];
    if (dtype == DType::F8E4M3) return static_cast<const Float8E4M3*>(from)[i];
    if (dtype == DType::F8E5M2) return static_cast<const Float8E5M2*>(from)[i];
    if (dtype == DType::I64) return static_cast<double>(static_cast<const std::int64_t*>(from)[i]);
    if (dtype == DType::I32) return static_cast<const std::int32_t*>(from)[i];
    if (dtype == DType::I16) return static_cast<const std::int16_t*>(from)[i];
    if (dtype == DType::I8) return static_cast<const std::int8_t*>(from)[i];
    return static_cast<const std::uint8_t*>(from)[i];
  }

  const void* from;
  DType dtype;
  double* to;
};

/// Counts the finite elements of a tensor, and finds their largest magnitude.
struct Inspect {
  using Result = Total;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Total& total) const {
    const double value = tensor.read(i);
    if (std::isfinite(value)) total.merge({1, 0, std::abs(value)});
  }

  Widen tensor;
};

struct Gather {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index k) const {
    to[k] = from[positions[k]];
  }

  const double* from;
  const Index* positions;
  double* to;
};

struct Scale {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    to[i] = factor * from[i];
  }

  const double* from;
  double factor;
  double* to;
};

struct ZeroNonFinite {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    if (!std::isfinite(values[i])) values[i] = 0;
  }

  double* values;
};

struct FindNonzero {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Found& found) const {
    found.add_if(values[i] != 0, i);
  }

  const double* values;
};

struct FindMagnitude {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Found& found) const {
    found.add_if(std::abs(values[i]) == magnitude, i);
  }

  const double* values;
  double magnitude;
};

struct FindFinerThanF32 {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Found& found) const {
    found.add_if(static_cast<float>(values[i]) != values[i], i);
  }

  const double* values;
};

/// Writes the magnitudes of the finite values from `lowest` up, and counts them. With a stride, it
/// takes one value at random out of every so many.
struct TakeMagnitudes {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Found& found) const {
    const auto hash = static_cast<std::uint64_t>(i) * 0x9e3779b97f4a7c15U >> 32U;
    const double value = values[i * stride + static_cast<Index>(hash * stride >> 32U)];
    const bool counts = std::isfinite(value) && value >= lowest && (with_zeros || value != 0);
    magnitudes[i] = counts ? std::abs(value) : kLeftOut;
    found.add_if(counts, i);
  }

  const double* values;
  Index stride;
  bool with_zeros;
  double lowest;
  double* magnitudes;
};

/// The squares of the finite values times a factor, and the largest magnitude.
struct SumSquares {
  using Result = Total;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Total& total) const {
    const double value = values[i];
    const double scaled = value * factor;
    if (std::isfinite(value)) total.merge({1, scaled * scaled, std::abs(value)});
  }

  const double* values;
  double factor = 1;
};

}  // namespace gradcheck::detail::pass
