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

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  const std::size_t bytes = shape_.size() * size_of(dtype);
  bytes_.reserve(bytes);
  detail::prefer_huge_pages(bytes_.data(), bytes);
  bytes_.resize(bytes);
}

Tensor::Tensor(DType dtype, const Shape& shape, const std::vector<double>& values) {
  if (std::ssize(values) != shape.size()) {
    throw_error("shape {} takes {}, got {}", to_string(shape),
                detail::count_of(shape.size(), "value"), values.size());
  }
  *this = detail::tabulate(dtype, shape, [&](Index i) { return values[i]; });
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
