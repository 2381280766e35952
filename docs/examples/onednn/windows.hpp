// Max pooling and convolution over [batch, channel, row, column], described without any kernel.
#pragma once

#include <algorithm>

#include <gradcheck/gradcheck.hpp>

namespace onednn {

using gradcheck::Attrs;
using gradcheck::Index;
using gradcheck::Shape;

/// A window that slides over the last two axes.
class Window {
 public:
  Window(const Shape& image, Index rows, Index columns, const Attrs& attrs)
      : image_(image),
        rows_(rows),
        columns_(columns),
        stride_(attrs.integer("stride")),
        padding_(attrs.integer("padding")) {
    if (image.rank() != 4 || stride_ < 1 || padding_ < 0 || padding_ >= std::min(rows, columns) ||
        image[2] + 2 * padding_ < rows || image[3] + 2 * padding_ < columns) {
      throw gradcheck::Error("the window, stride and padding do not fit an image of shape " +
                             to_string(image));
    }
  }

  Shape output(Index channels) const {
    return {image_[0], channels, (image_[2] + 2 * padding_ - rows_) / stride_ + 1,
            (image_[3] + 2 * padding_ - columns_) / stride_ + 1};
  }

  /// Calls visit(position in an output plane, in an image plane, in the window) for each overlap.
  template <class Visit>
  void slide(const Shape& output, const Visit& visit) const {
    const Index height = image_[2];
    const Index width = image_[3];
    const Index output_height = output[2];
    const Index output_width = output[3];
    for (Index tap = 0; tap < rows_ * columns_; ++tap) {
      for (Index i = 0; i < output_height; ++i) {
        const Index row = i * stride_ - padding_ + tap / columns_;
        const Index first_column = tap % columns_ - padding_;
        for (Index j = 0; j < output_width && row >= 0 && row < height; ++j) {
          const Index column = first_column + j * stride_;
          if (column >= 0 && column < width) visit(i * output_width + j, row * width + column, tap);
        }
      }
    }
  }

 private:
  Shape image_;
  Index rows_;
  Index columns_;
  Index stride_;
  Index padding_;
};

/// The plane at (a, b) of a tensor of four axes.
template <class Array>
auto* plane(const Array& array, Index a, Index b) {
  return &array(a, b, 0, 0);
}

inline gradcheck::Op max_pool() {
  const auto window = [](const Shape& image, const Attrs& attrs) {
    return Window(image, attrs.integer("window"), attrs.integer("window"), attrs);
  };
  return gradcheck::Op("max_pool")
      .with_input("x", gradcheck::Domain::distinct())
      .with_attr("window", 2)
      .with_attr("stride", 2)
      .with_attr("padding", 0)
      .with_shape_rule([=](const std::vector<Shape>& in, const Attrs& attrs) {
        return std::vector{window(in[0], attrs).output(in[0][1])};
      })
      .with_reference([=](auto in, auto out, const Attrs& attrs) {
        const Window sliding = window(in[0].shape(), attrs);
        for (auto& y : out[0]) y = -HUGE_VAL;
        for (Index n = 0; n < out[0].shape()[0]; ++n) {
          for (Index c = 0; c < out[0].shape()[1]; ++c) {
            const auto* const x = plane(in[0], n, c);
            auto* const y = plane(out[0], n, c);
            sliding.slide(out[0].shape(), [&](Index to, Index from, Index /*tap*/) {
              y[to] = gradcheck::math::max(y[to], x[from]);
            });
          }
        }
      })
      .with_example({{2, 3, 12, 10}})
      .with_example({{2, 16, 13, 13}}, {{"window", 3}, {"padding", 1}});
}

inline gradcheck::Op convolution() {
  return gradcheck::Op("convolution")
      .with_input("x")
      .with_input("weight")
      .with_input("bias")
      .with_attr("stride", 1)
      .with_attr("padding", 0)
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs& attrs) {
        if (in[1].rank() != 4 || in[0][1] != in[1][1] || in[2] != Shape{in[1][0]}) {
          throw gradcheck::Error("expected shapes [n, c, h, w], [k, c, rows, columns] and [k]");
        }
        return std::vector{Window(in[0], in[1][2], in[1][3], attrs).output(in[1][0])};
      })
      .with_reference([](auto in, auto out, const Attrs& attrs) {
        const Shape& shape = out[0].shape();
        const Window sliding(in[0].shape(), in[1].shape()[2], in[1].shape()[3], attrs);
        for (Index n = 0; n < shape[0]; ++n) {
          for (Index k = 0; k < shape[1]; ++k) {
            auto* const y = plane(out[0], n, k);
            std::fill_n(y, shape[2] * shape[3], in[2][k]);
            for (Index c = 0; c < in[0].shape()[1]; ++c) {
              const auto* const x = plane(in[0], n, c);
              const auto* const weight = plane(in[1], k, c);
              sliding.slide(
                  shape, [&](Index to, Index from, Index tap) { y[to] += weight[tap] * x[from]; });
            }
          }
        }
      })
      .with_example({{2, 3, 9, 8}, {4, 3, 3, 3}, {4}})
      .with_example({{2, 16, 9, 9}, {16, 16, 3, 3}, {16}}, {{"stride", 2}, {"padding", 1}});
}

}  // namespace onednn
