#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>

#include <gradcheck/core/tensor.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

using detail::throw_error;

void detail::require_dtype(DType held, DType asked) {
  if (held != asked) {
    throw_error("the tensor holds {}, but was read as {}", to_string(held), to_string(asked));
  }
}

namespace {

template <class T>
T convert(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value != std::trunc(value) || value < static_cast<double>(Limits::min()) ||
        value >= std::ldexp(1.0, Limits::digits)) {
      throw_error("{} cannot hold the value {}", to_string(DTypeOf<T>::value), value);
    }
  }
  return static_cast<T>(value);
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(shape_.size() * size_of(dtype)) {}

Tensor::Tensor(DType dtype, Shape shape, const std::vector<double>& values)
    : Tensor(dtype, std::move(shape)) {
  if (std::ssize(values) != size()) {
    throw_error("shape {} takes {}, got {}", to_string(shape_), detail::count_of(size(), "value"),
                values.size());
  }
  dispatch(dtype, [&]<class T>(T) { std::ranges::transform(values, data<T>(), convert<T>); });
}

double Tensor::at(Index position) const {
  if (position < 0 || position >= size()) {
    throw_error("element {} is out of range for shape {}", position, to_string(shape_));
  }
  return dispatch(dtype_, [&]<class T>(T) { return static_cast<double>(data<T>()[position]); });
}

std::vector<double> Tensor::values() const {
  return dispatch(dtype_,
                  [&]<class T>(T) { return std::vector<double>(data<T>(), data<T>() + size()); });
}

Tensor Tensor::to(DType dtype) const {
  return dtype == dtype_ ? *this : Tensor(dtype, shape_, values());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  constexpr Index kShown = 8;
  stream << tensor.dtype() << tensor.shape() << " {";
  for (Index i = 0; i < std::min(tensor.size(), kShown); ++i) {
    stream << (i > 0 ? ", " : "") << tensor.at(i);
  }
  return stream << (tensor.size() > kShown ? ", ...}" : "}");
}

}  // namespace gradcheck
