#include <algorithm>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/signature.hpp>

#include "tests/faults/variants.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("a million-element softmax takes few evaluations, right or wrong") {
  const Op softmax = faults::only_in(catalogue("softmax"), DType::F32);
  const Result right = GradientTestCase(softmax, DType::F32, {{1024, 1024}}).run();
  CHECK_THAT(right, Passes());
  CHECK(right.evaluations <= 64);

  const Result wrong = GradientTestCase(spoiled(softmax, 0, off_by_rms(700 * 1024 + 333, 0.01)),
                                        DType::F32, {{1024, 1024}})
                           .run();
  const Fault fault = only_fault(wrong);
  REQUIRE(fault.worst.size() == 1);
  CHECK(fault.worst[0].coordinates == std::vector<Index>{700, 333});
  CHECK(wrong.evaluations <= 128);
}

TEST_CASE("each input of each op fails when it is scaled, or has one element zeroed") {
  for (const std::string& name : Registry::builtin().op_names()) {
    const Op op = catalogue(name);
    if (!op.is_differentiable()) continue;
    const Example example =
        std::ranges::max(op.examples(), {}, [](const Example& e) { return e.shapes[0].size(); });
    for (const DType dtype : {DType::F32, DType::BF16}) {
      const GradientTestCase right =
          GradientTestCase(op, dtype, example.shapes).with_attrs(example.attrs);
      const detail::Signature signature(op, dtype, example.shapes, right.attrs());
      for (int input = 0; input < std::ssize(example.shapes); ++input) {
        const detail::InputSlot& slot = signature.inputs[input];
        if (!slot.differentiable) continue;
        CAPTURE(name, dtype, input);
        const auto run = [&](const Spoil& spoil) {
          return GradientTestCase(spoiled(op, input, spoil), dtype, example.shapes)
              .with_attrs(example.attrs)
              .with_device(Device::cpu())
              .with_config({.precision = Precision::Double})
              .run();
        };
        CHECK(only_fault(run(scaled_by(dtype == DType::BF16 ? 1.02 : 1.001))).tensor == slot.name);
        Index position = 0;
        const Fault fault = only_fault(run(typical_element_zeroed(&position)));
        // A tie is blamed as a whole, and a symmetric pair as two.
        if (dtype == DType::BF16 || slot.domain.constraint() != Constraint::None) continue;
        CHECK(fault.count == 1);
        CHECK(fault.worst.at(0).coordinates == example.shapes[input].coordinates(position));
      }
    }
  }
}

TEST_CASE("group probes find what an exhaustive check would") {
  const auto run = [](DType dtype, const Spoil& spoil) {
    return GradientTestCase(spoiled(catalogue("softmax"), 0, spoil), dtype, {{8, 256}})
        .with_config({.groups = 4})
        .run();
  };
  for (const DType dtype : float_dtypes()) {
    CAPTURE(dtype);
    CHECK_THAT(run(dtype, scaled_by(1)), Passes());
    CHECK_THAT(run(dtype, scaled_by(0)), Fails());
    CHECK_THAT(run(dtype, scaled_by(-1)), Fails());
    CHECK_THAT(run(dtype, off_by_rms(2047, 1)), Fails("[7, 255]"));
    CHECK_THAT(run(dtype, [](Values& g) { g[300] = 6e4; }), Fails("[1, 44]"));
    CHECK_THAT(run(dtype, [](Values& g) { g[300] = std::nan(""); }), Fails("[1, 44]"));
    for (int i = 0; i < 8; ++i) {
      CHECK_THAT(run(dtype,
                     [=](Values& g) {
                       std::swap(*std::max_element(&g[0], &g[256]),
                                 g[i] < 0 ? g[i] : *std::min_element(&g[0], &g[256]));
                     }),
                 Fails());
    }
  }
}

TEST_CASE("a bias within each element's budget fails") {
  for (const Index groups : {8, 512}) {
    const auto run = [&](DType dtype, double factor) {
      return GradientTestCase(spoiled(catalogue("softmax"), 0, scaled_by(factor)), dtype,
                              {{16, 512}})
          .with_config({.groups = groups})
          .run();
    };
    CHECK_THAT(run(DType::BF16, 1.01), Fails("times the truth on average"));
    CHECK_THAT(run(DType::F16, 1.001), Fails("times the truth on average"));
    CHECK_THAT(run(DType::F32, 1 + 5e-6), Fails("times the truth on average"));
    CHECK_THAT(run(DType::BF16, 1.002), Passes());
  }
}

TEST_CASE("a bias in a few elements shows over more draws of the case") {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    const double unit = float_format(dtype).unit_roundoff;
    const auto run = [&](double factor, std::uint64_t seed) {
      const Op op = unary([](auto x) { return x * x; },
                          [=](double x) { return factor * round_to(dtype, 0.75 * x) / 0.375; });
      return GradientTestCase(op, dtype, {{3}}).with_seed(seed).run();
    };
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      CHECK_THAT(run(1 + unit, seed), Passes());
      CHECK_THAT(run(1 + 2.5 * unit, seed), Fails("times the truth on average"));
    }
  }
}

TEST_CASE("the small gradients of a cross-entropy are checked beside the large ones") {
  const auto run = [](DType dtype, double factor) {
    const Spoil softmax_term = [=](Values& gradient) {
      const double largest = detail::quantile(gradient, 1);
      for (double& value : gradient) value *= std::abs(value) < largest / 4 ? factor : 1;
    };
    return GradientTestCase(spoiled(catalogue("cross_entropy"), 0, softmax_term), dtype,
                            {{8, 4000}, {8}})
        .with_config({.groups = 16})
        .run();
  };
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    CHECK_THAT(run(dtype, 1), Passes());
    CHECK_THAT(run(dtype, 0), Fails());
    CHECK_THAT(run(dtype, 1.1), Fails());
  }
  CHECK_THAT(run(DType::BF16, 1.02), Fails("the elements of magnitude"));
}

TEST_CASE("the resolution is honest both ways") {
  for (const char* name : {"softmax", "tanh", "sum"}) {
    for (const DType dtype : float_dtypes()) {
      for (const Index groups : {8, 64}) {
        CAPTURE(name, dtype, groups);
        const auto run = [&](const Shape& shape, Index position, double share) {
          const auto with = [&](const Op& op) {
            return GradientTestCase(faults::only_in(op, dtype), dtype, {shape})
                .with_config({.groups = groups})
                .run();
          };
          const double resolution = with(catalogue(name)).resolution.value();
          return with(spoiled(catalogue(name), 0, off_by_rms(position, share * resolution)));
        };
        int small_errors_passed = 0;
        for (Index position = 0; position < 256; position += 37) {
          CHECK_THAT(run({4, 64}, position, 2), Fails());
          // In a longer row, a sparse upstream gradient shows more than the resolution promises.
          small_errors_passed += run({22, 12}, position, 1.0 / 8).passed();
        }
        CHECK(small_errors_passed >= 5);
      }
    }
  }
}

TEST_CASE("a near miss fails, with its factor") {
  const Op op = spoiled(catalogue("tanh"), 0, scaled_by(1 + 2e-5));
  CHECK_THAT(GradientTestCase(op, DType::F32, {{50}}).run(), Fails("scaled by 1.00002"));
}

TEST_CASE("the budget follows the tensor that is judged") {
  const Op rounded = spoiled(catalogue("layer_norm"), 1, [](Values& gradient) {
    for (double& value : gradient) value = round_to(DType::BF16, value);
  });
  const auto in_bf16 = [](const Op& op) {
    return GradientTestCase(op, DType::BF16, {{9, 32}, {32}, {32}});
  };
  CHECK_THAT(in_bf16(rounded).run(), Passes());
  CHECK_THAT(in_bf16(rounded).with_input_dtype(1, DType::F32).run(), Fails("gradient of weight"));
  CHECK_THAT(in_bf16(rounded).with_gradient_dtype(1, DType::F32).run(),
             Fails("gradient of weight"));
  CHECK_THAT(in_bf16(rounded.with_gradient_dtype("weight", DType::F32)).run(),
             Fails("gradient of weight"));
  CHECK_THAT(in_bf16(catalogue("layer_norm"))
                 .with_input_dtype(1, DType::F32)
                 .with_output_dtype(0, DType::F32)
                 .run(),
             Passes());
  CHECK_THAT(
      in_bf16(rounded.with_arithmetic(Arithmetic::BF16)).with_input_dtype(1, DType::F32).run(),
      Passes("judged as bf16"));
}

}  // namespace
}  // namespace gradcheck::testing
