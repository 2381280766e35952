#include <algorithm>
#include <cmath>

#include <gradcheck/compare/decoder.hpp>
#include <gradcheck/compare/spatial_check.hpp>
#include <gradcheck/compare/stored_comparison.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/gather.hpp>

namespace gradcheck {
namespace {

double largest_finite_magnitude(const Tensor& tensor) {
  const Tensor wide = tensor.to(DType::C128);
  double largest = 0;
  for (const std::complex<double>& value :
       std::span(wide.data<std::complex<double>>(), wide.size())) {
    if (std::isfinite(std::abs(value))) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace

Gold::Gold(std::initializer_list<long double> values) {
  const bool are_integers = std::ranges::all_of(values, [](long double value) {
    return value == std::trunc(value) && value >= -0x1p63L && value < 0x1p63L;
  });
  values_ = Tensor(are_integers ? DType::I64 : DType::F64, {std::ssize(values)});
  if (are_integers) {
    std::ranges::copy(values, values_.data<std::int64_t>());
  } else {
    std::ranges::copy(values, values_.data<double>());
  }
}

void SpatialCheck::require_valid(const Shape& shape) const {
  detail::naming("the SpatialCheck of " + tensor, [&] {
    if (gold.size() == 0) throw Error("its gold is empty");
    if (offset < 0 || offset > shape.size() - gold.size()) {
      detail::throw_error("{} from offset {} are out of range for shape {}, which has {}",
                          detail::count_of(gold.size(), "element"), offset, to_string(shape),
                          shape.size());
    }
    Tolerance{.rtol = rel_tol, .atol = abs_floor}.require_valid();
  });
}

Comparison SpatialCheck::compare(const NamedViews& tensors) const {
  const auto found = tensors.find(tensor);
  if (found == tensors.end())
    throw Error("SpatialCheck: " +
                detail::unknown_name("tensor", tensor, detail::keys_of(tensors)));
  const ConstTensorView& view = found->second;
  require_valid(view.shape());

  // Whole numbers as the gold of floats are floats.
  const bool widens =
      detail::is_integer(gold.values().dtype()) && !detail::is_integer(view.dtype());
  auto expected =
      detail::StoredTensor::owning(widens ? gold.values().to(DType::F64) : gold.values());
  expected.shape = {gold.size()};
  const double allowed = std::max(rel_tol * largest_finite_magnitude(gold.values()), abs_floor);
  Comparison comparison = detail::compare_stored(
      detail::StoredTensor::owning(detail::slice_to_host(view, offset, gold.size())), expected,
      {.rtol = 0, .atol = allowed});
  comparison.name = fmt::format("{} from offset {}", tensor, offset);
  for (WrongElement& element : comparison.worst)
    element.coordinates = view.shape().coordinates(offset + element.coordinates[0]);
  return comparison;
}

Comparison SpatialCheck::compare(const NamedTensors& tensors) const {
  return compare(NamedViews(tensors.begin(), tensors.end()));
}

}  // namespace gradcheck
