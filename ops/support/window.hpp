// A window that slides over the last two axes, as in convolution and pooling.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

/// Along one axis.
struct Slide {
  /// The place under a tap of a window. It is outside [0, inputs) in the padding.
  GRADCHECK_HOST_DEVICE Index place(Index window, Index tap) const {
    return window * stride - padding + tap * dilation;
  }
  GRADCHECK_HOST_DEVICE bool holds(Index at) const { return at >= 0 && at < inputs; }

  /// The window whose tap lies on a place, or -1.
  GRADCHECK_HOST_DEVICE Index window_with(Index at, Index tap) const {
    const Index start = at + padding - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
  }

  Index inputs;
  Index taps;
  Index stride;
  Index padding;
  Index dilation;
  Index outputs;
};

/// Positions count from the start of one plane, or of one window.
struct Window {
  /// These two throw if the attributes are bad, or the window does not fit.
  static Window of_convolution(const Shape& x, const Shape& weight, const Attrs& attrs);
  static Window of_pooling(const Shape& x, const Attrs& attrs);

  GRADCHECK_HOST_DEVICE Index inputs() const { return down.inputs * across.inputs; }
  GRADCHECK_HOST_DEVICE Index outputs() const { return down.outputs * across.outputs; }
  GRADCHECK_HOST_DEVICE Index taps() const { return down.taps * across.taps; }
  Shape output_shape(const Shape& x) const {
    return with_extent(with_extent(x, -2, down.outputs), -1, across.outputs);
  }

  /// Calls `visit(tap, input)` for each tap of an output's window that is not in the padding.
  template <class Visit>
  GRADCHECK_HOST_DEVICE void for_each_input(Index output, const Visit& visit) const {
    for (Index r = 0; r < down.taps; ++r) {
      const Index row = down.place(output / across.outputs, r);
      for (Index c = 0; c < across.taps && down.holds(row); ++c) {
        const Index column = across.place(output % across.outputs, c);
        if (across.holds(column)) visit(r * across.taps + c, row * across.inputs + column);
      }
    }
  }

  /// Calls `visit(tap, output)` for each window that covers an input.
  template <class Visit>
  GRADCHECK_HOST_DEVICE void for_each_output(Index input, const Visit& visit) const {
    for (Index r = 0; r < down.taps; ++r) {
      const Index row = down.window_with(input / across.inputs, r);
      for (Index c = 0; c < across.taps && row >= 0; ++c) {
        const Index column = across.window_with(input % across.inputs, c);
        if (column >= 0) visit(r * across.taps + c, row * across.outputs + column);
      }
    }
  }

  /// Calls `visit(input, output)` for each window whose tap is not in the padding.
  template <class Visit>
  GRADCHECK_HOST_DEVICE void for_each_pair(Index tap, const Visit& visit) const {
    const Index first = across.place(0, tap % across.taps);
    for (Index r = 0; r < down.outputs; ++r) {
      const Index row = down.place(r, tap / across.taps);
      for (Index c = 0; c < across.outputs && down.holds(row); ++c) {
        const Index column = first + c * across.stride;
        if (across.holds(column)) visit(row * across.inputs + column, r * across.outputs + c);
      }
    }
  }

  Slide down;
  Slide across;
};

/// For the fuzzer: an attribute's values for the two axes.
std::vector<Index> draw_pair(const FuzzDraw& draw, const std::string& name, Index least,
                             Index most);

/// Declares x and the attributes that both kinds of pooling have.
Op with_pooling_window(const Op& op);

}  // namespace gradcheck::ops
