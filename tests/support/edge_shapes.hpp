// Shapes that the catalogue's kernels must take on every device.
#pragma once

#include <utility>
#include <vector>

namespace gradcheck::testing {

/// Each is an op's name and its shapes, as `parse_shapes` reads them.
using OpShapes = std::vector<std::pair<const char*, const char*>>;

/// Empty, scalar and single extents, and then `more`.
inline OpShapes edge_shapes_and(const OpShapes& more) {
  OpShapes rows{{"add", "0x3,3"},
                {"div", "scalar,scalar"},
                {"gelu", "0"},
                {"sum", "0x3"},
                {"sum", "scalar"},
                {"softmax", "3x0"},
                {"softmax", "5x1"},
                {"layer_norm", "0x4,4,4"},
                {"layer_norm", "4x0,0,0"},
                {"matmul", "3x0,0x2"},
                {"matmul", "0x3,3x2"},
                {"matmul", "5,5x1"},
                {"pow", "0x3,3"},
                {"mean", "0x3"},
                {"var", "scalar"},
                {"prod", "0"},
                {"sort", "3x0"},
                {"cumsum", "scalar"},
                {"pad", "0x2"},
                {"concat", "0x3,2x3"},
                {"gather", "3x2,0x2"},
                {"matmul", "5,2x5x3"},
                {"matmul", "0x2x3,1x3x2"},
                {"rms_norm", "0x4,4"},
                {"batch_norm", "0x2,2,2"},
                {"attention", "2x3,0x3,0x2"},
                {"conv2d", "0x1x3x3,2x1x2x2,2"},
                {"max_pool2d", "0x4x4"},
                {"embedding", "3x2,0"},
                {"embedding", "3x2,scalar"},
                {"embedding", "5x130,130"},
                {"cross_entropy", "0x5,0"},
                {"cross_entropy", "5,scalar"},
                {"cross_entropy", "4x1,4"}};
  rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

}  // namespace gradcheck::testing
