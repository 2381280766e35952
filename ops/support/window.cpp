#include "ops/support/window.hpp"

namespace gradcheck::ops {

namespace {

// An attribute holds one value for both axes, or one for each.
Index along(int axis, const Attrs& attrs, const std::string& name, Index least) {
  constexpr Index kMost = Index{1} << 30;  // Keeps products of two in range.
  const std::vector<Index>& values = attrs.integers(name);
  const Index value = values.size() == 2 ? values[axis] : values.size() == 1 ? values[0] : -1;
  if (value < least || value > kMost)
    reject_attr("one or two integers from " + std::to_string(least) + " to 2^30", attrs, name);
  return value;
}

Slide slide_of(const Shape& x, int axis, Index taps, Index stride, const Attrs& attrs,
               bool overhangs) {
  const Index inputs = x[axis - 2];
  const Index padding = along(axis, attrs, "padding", 0);
  const Index dilation = attrs.contains("dilation") ? along(axis, attrs, "dilation", 1) : 1;
  const Index room = inputs + 2 * padding - 1 + (overhangs ? stride - 1 : 0);
  if (inputs == 0 || taps - 1 > room / dilation)
    reject_shapes("an image that holds a window of " + std::to_string(taps) + " taps", {x});
  Index outputs = (room - dilation * (taps - 1)) / stride + 1;
  // A window may overhang the end, but must start before the padding there.
  if (overhangs && (outputs - 1) * stride >= inputs + padding) --outputs;
  return {inputs, taps, stride, padding, dilation, outputs};
}

}  // namespace

Window Window::of_convolution(const Shape& x, const Shape& weight, const Attrs& attrs) {
  const auto slide = [&](int axis) {
    return slide_of(x, axis, weight[axis - 2], along(axis, attrs, "stride", 1), attrs, false);
  };
  return {slide(0), slide(1)};
}

Window Window::of_pooling(const Shape& x, const Attrs& attrs) {
  if (x.rank() < 2) reject_shapes("a shape [..., height, width]", {x});
  const auto slide = [&](int axis) {
    const Index taps = along(axis, attrs, "kernel_size", 1);
    if (along(axis, attrs, "padding", 0) > taps / 2)
      reject_attr("padding of at most half the kernel size", attrs, "padding");
    const Index stride = attrs.integers("stride").empty() ? taps : along(axis, attrs, "stride", 1);
    return slide_of(x, axis, taps, stride, attrs, attrs.flag("ceil_mode"));
  };
  return {slide(0), slide(1)};
}

std::vector<Index> draw_pair(const FuzzDraw& draw, const std::string& name, Index least,
                             Index most) {
  return {draw.integer(name + " down", least, most), draw.integer(name + " across", least, most)};
}

Op with_pooling_window(const Op& op) {
  const auto fuzz_shapes = [](const FuzzDraw& draw) {
    const Shape image{draw.extent("height", 1), draw.extent("width", 1)};
    Attrs attrs{{"kernel_size", draw_pair(draw, "kernel_size", 1, 3)},
                {"stride", draw_pair(draw, "stride", 1, 3)},
                {"padding", draw_pair(draw, "padding", 0, 1)}};
    if (draw.operation().default_attrs().contains("dilation"))
      attrs.set("dilation", draw_pair(draw, "dilation", 1, 2));
    return Example{{concatenated(draw.shape("batch", 0, 2), image)}, attrs};
  };
  return op.with_input("x")
      .with_attr("kernel_size", std::vector<Index>{2})
      .with_attr("stride", std::vector<Index>{})
      .with_attr("padding", std::vector<Index>{0})
      .with_attr("ceil_mode", false)
      .with_fuzz_shapes(fuzz_shapes)
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs& attrs) {
        return std::vector{Window::of_pooling(in[0], attrs).output_shape(in[0])};
      })
      .with_example({{1, 3, 7, 9}});
}

}  // namespace gradcheck::ops
