#include <algorithm>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Property = GradientProperty;

Result run_only(const Property& property, const Op& op, DType dtype,
                const std::vector<Shape>& shapes = {{5, 20}}) {
  return GradientTestCase(op, dtype, shapes).with_only_properties({property}).run();
}

// The identity, whose kernel gives `response(upstream)`.
Op responding(const std::function<double(double)>& response) {
  return with_plain_backward(Op("f").with_elementwise_reference([](auto x) { return x; }),
                             [=](const std::vector<Values>&, std::vector<Values> gradients) {
                               for (double& value : gradients[0]) value = response(value);
                               return gradients;
                             });
}

Op tanh_then(const BackwardKernel& after) {
  const Op tanh = catalogue("tanh");
  return tanh.with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
    tanh.backward(DType::F32, Device::cpu())(call);
    after(call);
  });
}

TEST_CASE("Finiteness") {
  for (const DType dtype : float_dtypes()) {
    for (const double bad : {std::nan(""), HUGE_VAL}) {
      CHECK_THAT(run_only(Property::Finiteness,
                          spoiled(catalogue("tanh"), 0, [=](Values& g) { g[21] = bad; }), dtype),
                 Fails("1 of 100 not finite, from [1, 1]"));
    }
  }
  const Op idle =
      catalogue("tanh").with_backward(DType::F32, Device::cpu(), [](const BackwardCall&) {});
  CHECK_THAT(run_only(Property::Finiteness, idle, DType::F32), Fails("100 of 100 not finite"));
  const Op idle_forward =
      catalogue("relu").with_forward(DType::F32, Device::cpu(), [](const ForwardCall&) {});
  CHECK_THAT(run_only(Property::Finiteness, idle_forward, DType::F32),
             Fails("the forward kernel gives"));
}

TEST_CASE("ShapeConsistency") {
  const auto run = [](const BackwardKernel& after) {
    return GradientTestCase(tanh_then(after), DType::F32, {{5, 20}}).run();
  };
  const auto hand_over = [](DType dtype, const Shape& shape) {
    return [=](const BackwardCall& call) {
      call.set_gradient(
          0, Tensor(dtype, shape, Values(call.gradient<float>(0), call.gradient<float>(0) + 100)));
    };
  };
  CHECK_THAT(run(hand_over(DType::F32, {5, 20})), Passes());
  const Result transposed = run(hand_over(DType::F32, {20, 5}));
  CHECK_THAT(transposed, Fails("expected f32[5, 20], got f32[20, 5]"));
  CHECK(transposed.property("ShapeConsistency").verdict == Verdict::Fail);
  CHECK_THAT(run(hand_over(DType::F64, {5, 20})), Fails("got f64[5, 20]"));
  CHECK_THAT(run([](const BackwardCall& call) { call.gradient<float>(0)[100] += 1; }),
             Fails("1 element written outside the gradient of x"));
  CHECK_THAT(run([](const BackwardCall& call) { call.gradient<float>(0)[-1] = 0; }),
             Fails("written outside"));

  const Op unreduced =
      catalogue("add").with_backward(DType::F32, Device::cpu(), [](const BackwardCall& call) {
        for (const int input : {0, 1})
          std::copy_n(call.upstream<float>(0), 1000, call.gradient<float>(input));
      });
  CHECK_THAT(run_only(Property::ShapeConsistency, unreduced, DType::F32, {{}, {1000}}),
             Fails("999 elements written outside"));
}

TEST_CASE("ZeroForConstants") {
  const Op first = Op("first").with_elementwise_reference([](auto a, auto) { return a; });
  for (const DType dtype : float_dtypes()) {
    CHECK_THAT(
        run_only(Property::ZeroForConstants, responding([](double v) { return v + 1e-7; }), dtype),
        Fails("though the upstream gradient is"));
    const auto run = [&](const Op& op, double leak) {
      return run_only(
          Property::ZeroForConstants,
          with_plain_backward(op,
                              [=](const std::vector<Values>&, const std::vector<Values>& v) {
                                return std::vector<Values>{v[0], {0, 0, leak * v[0][2]}};
                              }),
          dtype, {{3}, {3}});
    };
    CHECK_THAT(run(first, 0), Passes());
    CHECK_THAT(run(first, 1e-7), Fails("no output depends on this input"));
    CHECK_THAT(
        run(first.with_elementwise_reference([](auto a, auto b) { return a + 1e-25 * b; }), 1e-25),
        Passes());
  }
}

TEST_CASE("a property of one's own can compare two runs") {
  const auto with_upstream_times = [](double factor) {
    const GradientProperty same("Same", [=](CheckContext& context) {
      std::vector<double> values = context.upstream()[0].values();
      for (double& value : values) value *= factor;
      const Tensor upstream(DType::F32, context.upstream()[0].shape(), values);
      return context.compare_gradients(context.backward({upstream}), context.gradients(), {0},
                                       "changed");
    });
    return GradientTestCase("tanh", DType::F32, {{40}}).with_property(same).run();
  };
  CHECK_THAT(with_upstream_times(1 + 0x1p-22), Passes());
  CHECK_THAT(with_upstream_times(1.01), Fails("elements changed"));
}

TEST_CASE("Linearity") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const std::function<double(double)>& response) {
      return run_only(Property::Linearity, responding(response), dtype);
    };
    CHECK_THAT(run([](double v) { return 3 * v; }), Passes());
    CHECK_THAT(run([](double) { return 1; }), Fails("g(a + b)"));
    CHECK_THAT(run([](double v) { return std::abs(v); }), Fails("g(-v/2)"));
    CHECK_THAT(run([](double v) { return std::clamp(v, -1.0, 1.0); }), Fails());
    CHECK_THAT(run([](double) { return std::nan(""); }), Fails());
  }
}

TEST_CASE("ChainRule") {
  for (const DType dtype : float_dtypes()) {
    CHECK_THAT(run_only(Property::ChainRule, spoiled(catalogue("gelu"), 0, scaled_by(1.03)), dtype),
               Fails());
    // The backward kernel is right by itself, but not after this forward kernel.
    const Op gelu =
        catalogue("gelu").with_forward(dtype, Device::cpu(), [](const ForwardCall& call) {
          dispatch_float(call.dtype(),
                         [&]<class T>(T) { std::fill_n(call.output<T>(0), 100, T(-1)); });
        });
    CHECK_THAT(run_only(Property::NumericalConsistency, gelu, dtype), Passes());
    CHECK_THAT(run_only(Property::ChainRule, gelu, dtype), Fails());
  }
}

TEST_CASE("ChainRule allows for the narrow gradient that an f32 weight's passes through") {
  const GradientTestCase mixed = GradientTestCase("layer_norm", DType::BF16, {{7, 29}, {29}, {29}})
                                     .with_input_dtype(1, DType::F32);
  CHECK_THAT(mixed.with_property(Property::ChainRule).with_property(Property::Linearity).run(),
             Passes());
}

TEST_CASE("a property that throws, or decides nothing, does not pass") {
  const Property misuses("Misuses", [](CheckContext& context) {
    return context.backward({}).empty() ? PropertyResult::pass() : PropertyResult::fail("");
  });
  CHECK_THAT(run_only(misuses, catalogue("tanh"), DType::F32),
             IsError("the property threw: backward() expects"));
  const Property silent("Silent", [](CheckContext&) { return PropertyResult(); });
  CHECK_THAT(run_only(silent, catalogue("tanh"), DType::F32), IsInconclusive());
}

}  // namespace
}  // namespace gradcheck::testing
