// A fuller op: an attribute, a shape rule, a saved value, and f32 weights beside bf16 activations.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

namespace {

void rms_norm_backward(const BackwardCall& call) {
  const auto* x = call.input<BFloat16>(0);
  const auto* weight = call.input<float>(1);
  const auto* scale = call.saved<float>("scale");
  const auto* upstream = call.upstream<BFloat16>(0);
  auto* x_gradient = call.gradient<BFloat16>(0);
  auto* weight_gradient = call.gradient<float>(1);
  const Index rows = call.input(0).shape()[0];
  const Index width = call.input(0).shape()[1];

  for (Index row = 0; row < rows; ++row) {
    float projection = 0;
    for (Index k = 0, i = row * width; k < width; ++k, ++i) {
      projection += upstream[i] * weight[k] * x[i] * scale[row] / static_cast<float>(width);
    }
    for (Index k = 0, i = row * width; k < width; ++k, ++i) {
      x_gradient[i] = scale[row] * (upstream[i] * weight[k] - x[i] * scale[row] * projection);
      weight_gradient[k] += upstream[i] * x[i] * scale[row];
    }
  }
}

const Op rms_norm =
    Op("rms_norm")
        .with_input("x")
        .with_input("weight", Domain::normal(1, 0.25), DType::F32)
        .with_attr("eps", 1e-6)
        .with_example({{32, 512}, {512}})
        .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
          if (in[0].rank() != 2 || in[1] != Shape{in[0][1]})
            throw Error("expected shapes [rows, width] and [width]");
          return std::vector{in[0]};
        })
        .with_saved("scale",
                    [](const std::vector<Shape>& in, const Attrs&) { return Shape{in[0][0]}; })
        .with_reference([](auto in, auto out, const Attrs& attrs) {
          const Index width = in[1].size();
          for (Index row = 0; row < in[0].shape()[0]; ++row) {
            ScalarOf<decltype(in)> squares = 0;
            for (Index k = 0; k < width; ++k) squares += in[0](row, k) * in[0](row, k);
            const auto scale = 1 / math::sqrt(squares / width + attrs.number("eps"));
            for (Index k = 0; k < width; ++k) out[0](row, k) = in[0](row, k) * scale * in[1][k];
            out.saved("scale")[row] = scale;
          }
        })
        .with_backward(DType::BF16, Device::cpu(), rms_norm_backward)
        .with_accumulation("weight");

}  // namespace

TEST_CASE("rms_norm") {
  CHECK_THAT(GradientTestCase(rms_norm, DType::BF16, {{32, 512}, {512}})
                 .with_attr("eps", 1e-3)
                 .with_property(GradientProperty::Linearity),
             PassesGradcheck());
}
