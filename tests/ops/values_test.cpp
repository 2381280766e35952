// Each op on a tiny case, whose values were worked out with NumPy or by hand.
#include <algorithm>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

// Both the reference and the forward kernels must give `expected`.
void check_values(const char* op, const std::vector<Tensor>& inputs, const Values& expected,
                  const Attrs& attrs = {}) {
  CAPTURE(op);
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  for (const DType dtype : float_dtypes()) {
    const GradientProperty gives_expected("GivesExpected", [&](CheckContext& context) {
      const Values reference =
          context.true_outputs(context.inputs()).value_or(std::vector<Tensor>()).at(0).values();
      REQUIRE(reference.size() == expected.size());
      for (Index i = 0; i < std::ssize(expected); ++i) {
        CHECK(std::abs(reference[i] - expected[i]) < 1e-9);
        CHECK(std::abs(context.outputs()[0].at(i) - reference[i]) <=
              4 * float_format(dtype).unit_roundoff * std::abs(reference[i]) + 1e-15);
      }
      return PropertyResult::pass();
    });
    CHECK_THAT(GradientTestCase(op, dtype, shapes)
                   .with_inputs(inputs)
                   .with_attrs(attrs)
                   .with_only_properties({gives_expected})
                   .run(),
               Passes());
  }
}

TEST_CASE("each op computes what its name says") {
  const Tensor pair(DType::F64, {2}, {1, -2});
  const Tensor square(DType::F64, {2, 2}, {0, 1, 3, 5});
  const Tensor labels(DType::I32, {2}, {1, 0});
  const Tensor positive(DType::F64, {2}, {0.25, 3});
  const Tensor definite(DType::F64, {2, 2}, {4, 2, 2, 10});
  const Tensor image(DType::F64, {1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Tensor filter(DType::F64, {1, 1, 2, 2}, {0, 1, 3, 5});
  check_values("add", {square, pair}, {1, -1, 4, 3});
  check_values("mul", {square, pair}, {0, -2, 3, -10});
  check_values("div", {square, pair}, {0, -0.5, 3, -2.5});
  check_values("relu", {pair}, {1, 0});
  check_values("tanh", {pair}, {0.7615941560, -0.9640275801});
  check_values("gelu", {pair}, {0.8413447461, -0.0455002639});
  check_values("sum", {square}, {9});
  check_values("sum", {square}, {3, 6}, {{"axes", 0}});
  check_values("softmax", {square}, {0.2689414214, 0.7310585786, 0.1192029220, 0.8807970780});
  check_values("softmax", {square}, {0.0474258732, 0.0179862100, 0.9525741268, 0.9820137900},
               {{"axis", 0}});
  check_values("layer_norm", {square, pair, pair},
               {0.5, -3, 1 - std::sqrt(4.0 / 7), -2 - std::sqrt(16.0 / 7)}, {{"eps", 0.75}});
  check_values("matmul", {square, square}, {3, 5, 15, 28});
  check_values("embedding", {square, labels}, {3, 5, 0, 1});
  check_values("cross_entropy", {square, labels}, {0.3132616875, 2.1269280110},
               {{"reduction", "none"}});
  check_values("cross_entropy", {square, labels}, {1.2200948493});
  check_values("sub", {square, pair}, {-1, 3, 2, 7});
  check_values("maximum", {square, pair}, {1, 1, 3, 5});
  check_values("swiglu", {square, pair}, {0, -1.4621171573, 2.8577223805, -9.9330714908});
  check_values("pow", {positive, pair}, {0.25, 0.11111111111});
  check_values("where", {labels, square, pair}, {0, -2, 3, -2});
  check_values("neg", {pair}, {-1, 2});
  check_values("abs", {pair}, {1, 2});
  check_values("exp", {pair}, {2.7182818285, 0.13533528324});
  check_values("expm1", {pair}, {1.7182818285, -0.86466471676});
  check_values("sin", {pair}, {0.84147098481, -0.90929742683});
  check_values("cos", {pair}, {0.54030230587, -0.41614683655});
  check_values("tan", {pair}, {1.5574077247, 2.1850398633});
  check_values("asinh", {pair}, {0.88137358702, -1.4436354752});
  check_values("erf", {pair}, {0.84270079295, -0.99532226502});
  check_values("clamp", {pair}, {1, -1});
  check_values("leaky_relu", {pair}, {1, -0.02});
  check_values("elu", {pair}, {1, -0.86466471676});
  check_values("sigmoid", {pair}, {0.73105857863, 0.11920292202});
  check_values("softplus", {pair}, {1.3132616875, 0.12692801104});
  check_values("silu", {pair}, {0.73105857863, -0.23840584404});
  check_values("log", {positive}, {-1.3862943611, 1.0986122887});
  check_values("log1p", {positive}, {0.22314355131, 1.3862943611});
  check_values("sqrt", {positive}, {0.5, 1.7320508076});
  check_values("rsqrt", {positive}, {2, 0.57735026919});
  check_values("sinc", {positive}, {0.90031631616, 0});
  check_values("lgamma", {positive}, {1.2880225247, 0.69314718056});
  check_values("mean", {square}, {1.5, 3}, {{"axes", 0}});
  check_values("max", {square}, {3, 5}, {{"axes", 0}});
  check_values("min", {square}, {0, 1}, {{"axes", 0}});
  check_values("prod", {square}, {0, 5}, {{"axes", 0}});
  check_values("var", {square}, {4.5, 8}, {{"axes", 0}});
  check_values("logsumexp", {square}, {3.0485873516, 5.0181499279}, {{"axes", 0}});
  check_values("cumsum", {square}, {0, 1, 3, 8});
  check_values("log_softmax", {square},
               {-1.3132616875, -0.31326168752, -2.126928011, -0.12692801104});
  check_values("reshape", {square}, {0, 1, 3, 5});
  check_values("squeeze", {square}, {0, 1, 3, 5});
  check_values("unsqueeze", {square}, {0, 1, 3, 5});
  check_values("transpose", {square}, {0, 3, 1, 5});
  check_values("permute", {square}, {0, 3, 1, 5});
  check_values("det", {square}, {-3});
  check_values("rope", {square}, {0, 1, -2.5864480064, 5.2259244838});
  check_values("sort", {square}, {3, 5, 0, 1}, {{"axis", 0}, {"descending", true}});
  check_values("concat", {square, definite}, {0, 1, 4, 2, 3, 5, 2, 10}, {{"axis", 1}});
  check_values("stack", {pair, positive}, {1, 0.25, -2, 3}, {{"axis", 1}});
  check_values("slice", {image}, {1, 3, 4, 6, 7, 9}, {{"axis", -1}, {"step", 2}});
  check_values("pad", {square}, {1, 7, 5, 7}, {{"padding", "-1,1"}, {"value", 7.0}});
  check_values("gather", {pair, labels}, {-2, 1});
  check_values("scatter_add", {pair, labels, positive}, {4, -1.75});
  check_values("fake_quantize", {square, Tensor(DType::F64, {}, {0.625})}, {0, 1.25, 3.125, 4.375});
  check_values("quantized_linear",
               {Tensor(DType::F64, {2}, {7, -2}), Tensor(DType::F64, {2, 2}, {1, 7, 14, 6})},
               {-7, 86});
  check_values("dot", {pair, positive}, {-5.75});
  check_values("matmul", {pair, filter}, {-6, -9});
  check_values("cholesky", {definite}, {2, 0, 1, 3});
  check_values("solve", {square, pair}, {-2.3333333333, 1});
  check_values("rms_norm", {square, pair}, {0, -2.8283988409, 0.72760666111, -2.425355537});
  check_values("batch_norm", {square, pair, positive},
               {-0.74999777779, 4.9999975, 1.2499977778, 1.0000025});
  check_values("cross_entropy", {square, labels}, {2.126928011}, {{"ignore_index", 1}});
  check_values("attention", {square, definite, square}, {0, 1, 2.2295040258, 3.9726720344},
               {{"causal", true}, {"scale", 0.03125}});
  check_values("conv2d", {image, filter, Tensor(DType::F64, {1}, {2})}, {41, 50, 68, 77});
  check_values("max_pool2d", {image}, {5, 6, 8, 9}, {{"stride", 1}});
  check_values("avg_pool2d", {image}, {3, 4.5, 7.5, 9}, {{"ceil_mode", true}});
}

}  // namespace
}  // namespace gradcheck::testing
