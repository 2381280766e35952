// Work on each element of a host tensor, with threads and without a copy in double. Private.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/tensor.hpp>

namespace gradcheck::detail {

[[noreturn]] void throw_cannot_hold(DType dtype, double value);

inline Tensor uninitialised(DType dtype, const Shape& shape) {
  return {Bytes(shape.size() * size_of(dtype)), dtype, shape};
}

/// Writes a tensor's elements in double.
void widen(const Tensor& tensor, double* values);

/// The tensor whose elements are `value(position)`, converted as Tensor's constructor does.
template <class Value>
Tensor tabulate(DType dtype, const Shape& shape, const Value& value) {
  Tensor tensor = uninitialised(dtype, shape);
  dispatch(dtype, [&]<class T>(T) {
    T* const data = tensor.data<T>();
    parallel_ranges(shape.size(), thread_count(0), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const double wide = value(i);
        if constexpr (std::is_integral_v<T>) {
          using Limits = std::numeric_limits<T>;
          if (wide != std::trunc(wide) || wide < static_cast<double>(Limits::min()) ||
              wide >= std::ldexp(1.0, Limits::digits)) {
            throw_cannot_hold(dtype, wide);
          }
        }
        data[i] = static_cast<T>(wide);
      }
    });
  });
  return tensor;
}

}  // namespace gradcheck::detail
