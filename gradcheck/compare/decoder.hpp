// Stored elements of any dtype as numbers. Private.
#pragma once

#include <cstddef>
#include <functional>

#include <gradcheck/core/shape.hpp>
#include <gradcheck/core/stored_dtype.hpp>

namespace gradcheck::detail {

/// Converts `count` little-endian elements, which need not be aligned.
template <class Number>
using Decoder = std::function<void(const std::byte* from, Index count, Number* to)>;

/// Number is double, long double, which holds each 64-bit integer, or std::complex<double>, which a
/// complex dtype needs. Not for a dtype of under 8 bits.
template <class Number>
Decoder<Number> decoder_of(StoredDType dtype);

/// True for bool too.
bool is_integer(StoredDType dtype);

}  // namespace gradcheck::detail
