#include "ops/support/groups.hpp"

namespace gradcheck::ops {

Groups Groups::of(const Shape& shape, const Shape& kept) {
  std::vector<Index> across = kept.extents();
  across.insert(across.begin(), shape.rank() - kept.rank(), 1);
  std::vector<Index> within = shape.extents();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (across[axis] != 1) within[axis] = 1;
  }
  return {kept.size(), Shape(within).size(), Strided(across, shape.strides()),
          Strided(within, shape.strides())};
}

}  // namespace gradcheck::ops
