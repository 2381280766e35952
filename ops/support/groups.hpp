// A tensor seen as groups of elements that are reduced together.
#pragma once

#include "ops/support/strided.hpp"

namespace gradcheck::ops {

/// One group's elements. Value is double, or const double.
template <class Value>
struct Group {
  GRADCHECK_HOST_DEVICE Value& operator[](Index k) const { return first[(*offset)(k)]; }

  Value* first;
  const Strided* offset;
  Index length;
};

/// Group g holds the elements at start(g) + offset(k), for k below `length`.
struct Groups {
  /// A group for each element of `kept`: the elements of `shape` that it is broadcast to.
  static Groups of(const Shape& shape, const Shape& kept);

  template <class Value>
  GRADCHECK_HOST_DEVICE Group<Value> in(Value* tensor, Index group) const {
    return {length > 0 ? tensor + start(group) : tensor, &offset, length};
  }

  Index count;
  Index length;
  Strided start;
  Strided offset;
};

}  // namespace gradcheck::ops
