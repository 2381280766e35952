#include <algorithm>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

GradientValidator with_every_property(GradientValidator validator) {
  for (const std::string& name : Registry::builtin().property_names()) {
    validator = validator.with_property(Registry::builtin().property(name));
  }
  return validator.with_devices({Device::cpu()});
}

TEST_CASE("every op has every property in every dtype") {
  for (const std::string& name : Registry::builtin().op_names())
    CHECK(catalogue(name).dtypes() == float_dtypes());
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    for (const Result& result :
         with_every_property(GradientValidator()).with_seed(seed).validate_all()) {
      CHECK_THAT(result, Passes());
    }
  }
}

TEST_CASE("every op passes strict") {
  for (const Result& result : GradientValidator()
                                  .with_devices({Device::cpu()})
                                  .with_dtypes({DType::F64})
                                  .with_config(GradientCheckConfig::strict())
                                  .validate_all()) {
    CHECK_THAT(result, Passes());
    CHECK(result.resolution < 1e-12);
  }
}

TEST_CASE("empty, single and threaded shapes") {
  const std::vector<std::pair<const char*, const char*>> rows{{"add", "0x3,3"},
                                                              {"div", "scalar,scalar"},
                                                              {"mul", "150x130,150x130"},
                                                              {"gelu", "0"},
                                                              {"relu", "20000"},
                                                              {"sum", "0x3"},
                                                              {"sum", "scalar"},
                                                              {"softmax", "3x0"},
                                                              {"softmax", "5x1"},
                                                              {"softmax", "1000x17"},
                                                              {"layer_norm", "0x4,4,4"},
                                                              {"layer_norm", "4x0,0,0"},
                                                              {"layer_norm", "1000x17,17,17"},
                                                              {"matmul", "3x0,0x2"},
                                                              {"matmul", "0x3,3x2"},
                                                              {"matmul", "5,5x1"},
                                                              {"matmul", "130x9,9x17"},
                                                              {"embedding", "3x2,0"},
                                                              {"embedding", "3x2,scalar"},
                                                              {"embedding", "5x130,130"},
                                                              {"cross_entropy", "0x5,0"},
                                                              {"cross_entropy", "5,scalar"},
                                                              {"cross_entropy", "4x1,4"}};
  for (const auto& [op, shapes] : rows) {
    const auto validator = GradientValidator()
                               .with_dtypes({DType::F32, DType::BF16})
                               .with_shapes(parse_shapes(shapes));
    for (const Result& result : with_every_property(validator).validate_op(op))
      CHECK_THAT(result, Passes());
  }
}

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
              4 * float_format(dtype).unit_roundoff * std::abs(reference[i]));
      }
      return PropertyResult::pass();
    });
    CHECK_THAT(GradientTestCase(op, dtype, shapes)
                   .with_inputs(inputs)
                   .with_attrs(attrs)
                   .with_properties({gives_expected})
                   .run(),
               Passes());
  }
}

TEST_CASE("each op computes what its name says") {
  const Tensor pair(DType::F64, {2}, {1, -2});
  const Tensor square(DType::F64, {2, 2}, {0, 1, 3, 5});
  const Tensor labels(DType::I32, {2}, {1, 0});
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
}

}  // namespace
}  // namespace gradcheck::testing
