// The same elements in another shape. One extent may be -1, for whatever is left.
#pragma once

#include <algorithm>

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Reshape : Movement<Reshape> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("shape", std::vector<Index>{-1})
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{7, 29}})
        .with_example({{3, 5, 13}}, {{"shape", "13,-1,3"}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape rows = draw.shape("rows", 0, 2);
    const Shape columns = draw.shape("columns", 0, 2);
    std::vector<Index> extents = columns.extents();
    extents.push_back(draw.flag("is open") ? -1 : rows.size());
    return {{concatenated(rows, columns)}, {{"shape", extents}}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    std::vector<Index> extents = attrs.integers("shape");
    const auto open = std::find(extents.begin(), extents.end(), -1);
    if (open != extents.end()) *open = 1;
    const bool is_valid =
        std::all_of(extents.begin(), extents.end(), [](Index each) { return each >= 0; });
    const Index known = is_valid ? Shape(extents).size() : -1;
    if (open != extents.end() && known > 0) *open = in[0].size() / known;
    if (!is_valid || Shape(extents).size() != in[0].size() || (open != extents.end() && known == 0))
      reject_attr("a shape of " + std::to_string(in[0].size()) + " elements, with at most one -1",
                  attrs, "shape");
    return {Shape(extents)};
  }
};

}  // namespace gradcheck::ops
