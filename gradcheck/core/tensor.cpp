#include <algorithm>
#include <cmath>
#include <ostream>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/pages.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

using detail::throw_error;

void detail::require_dtype(DType held, DType asked) {
  if (held != asked) {
    throw_error("the tensor holds {}, but was read as {}", to_string(held), to_string(asked));
  }
}

void detail::throw_cannot_hold(DType dtype, double value) {
  throw_error("{} cannot hold the value {}", to_string(dtype), value);
}

void detail::widen(const Tensor& tensor, double* values) {
  dispatch(tensor.dtype(), [&]<class T>(T) {
    const T* const elements = tensor.data<T>();
    parallel_ranges(tensor.size(), thread_count(0), [&](Index begin, Index end) {
#pragma omp simd
      for (Index i = begin; i < end; ++i) values[i] = static_cast<double>(elements[i]);
    });
  });
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(shape_.size() * size_of(dtype)) {
  detail::fill_bytes(bytes_.data(), std::byte{0}, bytes_.size());
}

Tensor::Tensor(DType dtype, const Shape& shape, const std::vector<double>& values) {
  if (std::ssize(values) != shape.size()) {
    throw_error("shape {} takes {}, got {}", to_string(shape),
                detail::count_of(shape.size(), "value"), values.size());
  }
  *this = detail::tabulate(dtype, shape, [&](Index i) { return values[i]; });
}

Tensor Tensor::from_parts(const Tensor& parts) {
  if (parts.shape_.rank() == 0 || parts.shape_[-1] != 2 || parts.dtype_ > DType::F32) {
    throw_error("expected f64 or f32 parts of shape [..., 2], got {}{}", to_string(parts.dtype_),
                to_string(parts.shape_));
  }
  Tensor tensor = parts;
  tensor.dtype_ = parts.dtype_ == DType::F64 ? DType::C128 : DType::C64;
  tensor.shape_ = parts.shape_.without_axis(-1);
  return tensor;
}

Tensor Tensor::parts() const {
  std::vector<Index> extents = shape_.extents();
  extents.push_back(2);
  if (!is_complex(dtype_)) {
    return detail::tabulate(dtype_, Shape(extents),
                            [&](Index i) { return i % 2 == 0 ? at(i / 2) : 0; });
  }
  Tensor tensor = *this;
  tensor.dtype_ = real_dtype(dtype_);
  tensor.shape_ = Shape(extents);
  return tensor;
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

std::vector<Index> Tensor::non_finite_positions() const {
  std::vector<std::vector<Index>> per_range(size() / detail::kRangeLength + 1);
  dispatch(dtype_, [&]<class T>(T) {
    const T* const elements = data<T>();
    detail::parallel_ranges(size(), detail::thread_count(0), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        if (!std::isfinite(static_cast<double>(elements[i])))
          per_range[begin / detail::kRangeLength].push_back(i);
      }
    });
  });
  std::vector<Index> positions;
  for (const auto& found : per_range) positions.insert(positions.end(), found.begin(), found.end());
  return positions;
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (is_complex(dtype)) return from_parts(parts().to(real_dtype(dtype)));
  if (is_complex(dtype_)) throw_error("{} cannot hold complex values", to_string(dtype));
  if (dtype != DType::F64) return {dtype, shape_, values()};
  Tensor wide = detail::uninitialised(dtype, shape_);
  detail::widen(*this, wide.data<double>());
  return wide;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  constexpr Index kShown = 8;
  stream << tensor.dtype() << tensor.shape() << " {";
  for (Index i = 0; i < std::min(tensor.size(), kShown); ++i) {
    stream << (i > 0 ? ", " : "");
    if (tensor.dtype() == DType::C128) {
      stream << tensor.data<std::complex<double>>()[i];
    } else if (tensor.dtype() == DType::C64) {
      stream << tensor.data<std::complex<float>>()[i];
    } else {
      stream << tensor.at(i);
    }
  }
  return stream << (tensor.size() > kShown ? ", ...}" : "}");
}

}  // namespace gradcheck
