#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/reference.hpp>

namespace gradcheck::detail {

void throw_bad_position(Index position, const Shape& shape) {
  throw_error("element {} is out of range for shape {}", position, to_string(shape));
}

void throw_bad_coordinates(std::span<const Index> coordinates, const Shape& shape) {
  throw_error("coordinates [{}] do not fit shape {}", join(coordinates, ", "), to_string(shape));
}

void throw_bad_tensor(std::string_view kind, Index index, std::size_t count) {
  throw_error("there is no {} {}: the case has {}", kind, index,
              count_of(static_cast<Index>(count), kind));
}

std::size_t find_saved(std::span<const std::string> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(unknown_name("saved value", name, {names.begin(), names.end()}));
  }
  return found - names.begin();
}

}  // namespace gradcheck::detail
