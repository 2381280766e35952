// The arguments of a reference: arrays of double or of Real.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <gradcheck/core/attrs.hpp>
#include <gradcheck/core/math.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck {

namespace detail {
[[noreturn]] void throw_bad_position(Index position, const Shape& shape);
[[noreturn]] void throw_bad_coordinates(std::span<const Index> coordinates, const Shape& shape);
[[noreturn]] void throw_bad_tensor(std::string_view kind, Index index, std::size_t count);
/// The position of `name`. Throws if the op declares no such saved value.
std::size_t find_saved(std::span<const std::string> names, std::string_view name);
}  // namespace detail

/// A contiguous, row-major tensor that it does not own. Indexing is checked.
template <class T>
class Array {
 public:
  Array(T* data, const Shape& shape) : data_(data), size_(shape.size()), shape_(&shape) {}

  const Shape& shape() const { return *shape_; }
  Index size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }

  /// The element at a row-major position.
  T& operator[](Index position) const {
    if (position < 0 || position >= size_) detail::throw_bad_position(position, *shape_);
    return data_[position];
  }

  /// The element at one coordinate per axis.
  template <std::integral... Coordinates>
  T& operator()(Coordinates... coordinates) const {
    const std::initializer_list<Index> list{static_cast<Index>(coordinates)...};
    const std::vector<Index>& extents = shape_->extents();
    if (list.size() != extents.size()) detail::throw_bad_coordinates(list, *shape_);
    Index position = 0;
    auto extent = extents.begin();
    for (const Index coordinate : list) {
      if (coordinate < 0 || coordinate >= *extent) detail::throw_bad_coordinates(list, *shape_);
      position = position * *extent++ + coordinate;
    }
    return data_[position];
  }

  /// An element of an integer or bool input, as an integer.
  Index index(Index position) const {
    if constexpr (requires { data_->real(); }) {
      return static_cast<Index>((*this)[position].real());
    } else {
      return static_cast<Index>((*this)[position]);
    }
  }

 private:
  T* data_;
  Index size_;
  const Shape* shape_;
};

/// A reference's inputs. Integer and bool inputs come converted to T too.
template <class T>
class Inputs {
 public:
  using Scalar = T;

  explicit Inputs(std::span<const Array<const T>> arrays) : arrays_(arrays) {}

  Index size() const { return std::ssize(arrays_); }
  const Array<const T>& operator[](Index input) const {
    if (input < 0 || input >= size()) detail::throw_bad_tensor("input", input, arrays_.size());
    return arrays_[input];
  }

 private:
  std::span<const Array<const T>> arrays_;
};

/// A reference's outputs and saved values. The outputs start as zeros.
template <class T>
class Outputs {
 public:
  using Scalar = T;

  Outputs(std::span<const Array<T>> outputs, std::span<const Array<T>> saved,
          std::span<const std::string> saved_names)
      : outputs_(outputs), saved_(saved), saved_names_(saved_names) {}

  Index size() const { return std::ssize(outputs_); }
  const Array<T>& operator[](Index output) const {
    if (output < 0 || output >= size()) detail::throw_bad_tensor("output", output, outputs_.size());
    return outputs_[output];
  }
  /// Assign to these only if some backward kernel has no forward kernel to save them.
  const Array<T>& saved(std::string_view name) const {
    return saved_[detail::find_saved(saved_names_, name)];
  }

 private:
  std::span<const Array<T>> outputs_;
  std::span<const Array<T>> saved_;
  std::span<const std::string> saved_names_;
};

/// The scalar type inside a reference: `using T = ScalarOf<decltype(in)>`.
template <class Arrays>
using ScalarOf = typename std::remove_cvref_t<Arrays>::Scalar;

namespace detail {

template <class T>
using Reference = std::function<void(Inputs<T>, Outputs<T>, const Attrs&)>;

template <class T, class Function>
Reference<T> make_reference(const Function& function) {
  return [function](Inputs<T> in, Outputs<T> out, [[maybe_unused]] const Attrs& attrs) {
    if constexpr (std::is_invocable_v<Function, Inputs<T>&, Outputs<T>&, const Attrs&>) {
      function(in, out, attrs);
    } else {
      function(in, out);
    }
  };
}

/// Its last argument has the inputs before they were moved.
template <class T>
using Surrogate = std::function<void(Inputs<T>, Outputs<T>, const Attrs&, Inputs<T>)>;

template <class T, class Function>
Surrogate<T> make_surrogate(const Function& function) {
  if constexpr (std::is_invocable_v<Function, Inputs<T>&, Outputs<T>&, const Attrs&, Inputs<T>&>) {
    return function;
  } else {
    return [plain = make_reference<T>(function)](Inputs<T> in, Outputs<T> out, const Attrs& attrs,
                                                 Inputs<T> /*held*/) { plain(in, out, attrs); };
  }
}

template <class Function, class... Doubles>
constexpr std::size_t count_arguments() {
  static_assert(sizeof...(Doubles) <= 8, "an elementwise reference takes one to eight scalars");
  if constexpr (std::is_invocable_v<Function, Doubles...>) {
    return sizeof...(Doubles);
  } else {
    return count_arguments<Function, Doubles..., double>();
  }
}

template <class Function, class T, std::size_t... k>
void apply_elementwise(const Function& function, Inputs<T> in, const Array<T>& out,
                       std::index_sequence<k...> /*inputs*/) {
  if (((in[k].shape() == out.shape()) && ...)) {
    for (Index i = 0; i < out.size(); ++i) out.data()[i] = function(in[k].data()[i]...);
    return;
  }
  const std::vector<std::vector<Index>> at{broadcast_positions(in[k].shape(), out.shape())...};
  for (Index i = 0; i < out.size(); ++i) out.data()[i] = function(in[k].data()[at[k][i]]...);
}

}  // namespace detail
}  // namespace gradcheck
