// The properties that judge more than the gradient at the case's own inputs.
#include <algorithm>
#include <cmath>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Property = GradientProperty;
using Function = std::function<double(double)>;

Result run(const Property& property, const Op& op, DType dtype,
           const std::vector<Shape>& shapes = {{5, 20}}) {
  return GradientTestCase(op, dtype, shapes)
      .with_device(Device::cpu())
      .with_only_properties({property})
      .run();
}

/// Writes `function(i)` to each element of a view.
void fill(const TensorView& view, const std::function<double(Index)>& function) {
  dispatch_float(view.dtype(), [&]<class T>(T) {
    for (Index i = 0; i < view.size(); ++i) view.data<T>()[i] = static_cast<T>(function(i));
  });
}

double at(const ConstTensorView& view, Index i) {
  return dispatch_float(view.dtype(),
                        [&]<class T>(T) { return static_cast<double>(view.data<T>()[i]); });
}

double cosine(double x) { return std::cos(x); }
double minus_sine(double x) { return -std::sin(x); }
Function times(double factor, const Function& function) {
  return [=](double x) { return factor * function(x); };
}

Op sine(const Function& slope = cosine) {
  return unary([](auto x) { return math::sin(x); }, slope);
}

TEST_CASE("ForwardConsistency") {
  const auto with_forward = [](const Function& function) {
    return sine().with_forward(float_dtypes(), Device::cpu(), [=](const ForwardCall& call) {
      fill(call.output(0), [&](Index i) { return function(at(call.input(0), i)); });
    });
  };
  for (const DType dtype : float_dtypes()) {
    CHECK_THAT(run(Property::ForwardConsistency, with_forward(times(-1, minus_sine)), dtype),
               Passes());
    CHECK_THAT(run(Property::ForwardConsistency, with_forward(times(-1.1, minus_sine)), dtype),
               Fails("value of output0"));
    CHECK_THAT(run(Property::ForwardConsistency, with_forward([](double) { return NAN; }), dtype),
               Fails());
    CHECK_THAT(run(Property::ForwardConsistency, sine(), dtype), IsSkipped("no forward kernel"));
  }
  // Its gradient is right, so nothing else notices.
  const Op shifted = with_forward([](double x) { return std::sin(x) + 1e-4; });
  CHECK_THAT(GradientTestCase(shifted, DType::F32, {{9}}).run(),
             Fails("ForwardConsistency: fail") && Fails("passed: NumericalConsistency"));
}

TEST_CASE("ForwardConsistency lets a value past the dtype's range overflow, and nothing else") {
  const auto run_with = [](double output) {
    const Op op = unary([](auto x) { return x + 1e6; }, [](double) { return 1; })
                      .with_forward(DType::F16, Device::cpu(), [=](const ForwardCall& call) {
                        fill(call.output(0), [&](Index) { return output; });
                      });
    return run(Property::ForwardConsistency, op, DType::F16);
  };
  for (const double right : {HUGE_VAL, 65504.0}) CHECK_THAT(run_with(right), Passes());
  for (const double wrong : {-HUGE_VAL, 0.0, std::nan("")})
    CHECK_THAT(run_with(wrong), Fails("value of output0"));
}

TEST_CASE("ForwardConsistency holds an infinite output, and a given tolerance, exactly") {
  const auto run_with = [](double first, double last, const GradientCheckConfig& config = {}) {
    const Op op = unary([](auto x) { return 1 * x; }, [](double) { return 1; })
                      .with_forward(DType::F32, Device::cpu(), [=](const ForwardCall& call) {
                        fill(call.output(0), [&](Index i) {
                          return i == 0 ? first : i == 3 ? last : at(call.input(0), i);
                        });
                      });
    return GradientTestCase(op, DType::F32, {{4}})
        .with_input(0, Tensor(DType::F32, {4}, {-HUGE_VAL, 0.01, 0.01, 100}))
        .with_upstream(Tensor(DType::F32, {4}, {0, 1, 1, 1}))
        .with_only_properties({Property::ForwardConsistency})
        .with_config(config)
        .run();
  };
  CHECK_THAT(run_with(-HUGE_VAL, 100), Passes());
  for (const double wrong : {0.0, HUGE_VAL})
    CHECK_THAT(run_with(wrong, 100), Fails("value of output0"));
  CHECK_THAT(run_with(-HUGE_VAL, 100.0005, {.atol = 1e-3}), Passes());
  CHECK_THAT(run_with(-HUGE_VAL, 100.01, {.atol = 1e-3}), Fails("value of output0"));
}

TEST_CASE("ForwardConsistency sees an error beside a huge mask") {
  const Domain masked =
      matrix_of([](double z, Index, Index column) { return column < 12 ? z : -1e9; });
  const auto run_with = [&](double factor) {
    const Op op = unary([](auto x) { return 2 * x; }, [](double) { return 2; }, masked)
                      .with_forward(DType::F32, Device::cpu(), [=](const ForwardCall& call) {
                        fill(call.output(0), [&](Index i) {
                          return (i % 20 < 12 ? factor : 2) * at(call.input(0), i);
                        });
                      });
    return run(Property::ForwardConsistency, op, DType::F32);
  };
  CHECK_THAT(run_with(2), Passes());
  CHECK_THAT(run_with(2.1), Fails("value of output0"));
}

TEST_CASE("ForwardConsistency takes any index of a tie, and no other") {
  const auto run_with = [](std::int32_t index, const Values& x) {
    const Op op =
        with_plain_backward(Op("argmax")
                                .with_output("y")
                                .with_output("index", DType::I32)
                                .with_shape_rule([](const std::vector<Shape>&, const Attrs&) {
                                  return std::vector<Shape>{{}, {}};
                                })
                                .with_reference([](auto in, auto out) {
                                  out[0][0] = math::max(in[0][0], in[0][1]);
                                  out[1][0] = in[0][1] > in[0][0] ? 1 : 0;
                                })
                                .with_forward(DType::F32, Device::cpu(),
                                              [=](const ForwardCall& call) {
                                                *call.output<float>(0) = 1;
                                                *call.output<std::int32_t>(1) = index;
                                              }),
                            [](const auto& in, const auto&) { return in; });
    return GradientTestCase(op, DType::F32, {{2}})
        .with_input(0, Tensor(DType::F32, {2}, x))
        .with_only_properties({Property::ForwardConsistency})
        .run();
  };
  CHECK_THAT(run_with(1, {1, 1}), Passes());
  CHECK_THAT(run_with(0, {1, 0}), Passes());
  CHECK_THAT(run_with(1, {1, 0}), Fails("value of index"));
}

TEST_CASE("Subgradient puts inputs on zero, on attributes and on declared values") {
  for (const DType dtype : float_dtypes()) {
    const auto hinge = [](double edge, double on_edge) {
      return unary([=](auto x) { return math::max(x, edge); },
                   [=](double x) { return x == edge ? on_edge : x > edge; });
    };
    CHECK_THAT(run(Property::Subgradient, hinge(0, 0.5), dtype), Passes("on a kink"));
    CHECK_THAT(run(Property::NumericalConsistency, hinge(0, NAN), dtype), Passes());
    CHECK_THAT(run(Property::Subgradient, hinge(0, NAN), dtype), Fails("the worst where x is 0"));
    CHECK_THAT(run(Property::Subgradient, hinge(6, 2), dtype), Passes());
    CHECK_THAT(run(Property::Subgradient, hinge(6, 2).with_attr("edge", 6.0), dtype),
               Fails("with special values"));
    CHECK_THAT(run(Property::Subgradient,
                   hinge(6, 2).with_domain("x", Domain::normal().with_special_values({6})), dtype),
               Fails("x is 6"));
  }
  const Op inverse = unary([](auto x) { return 1 / x; }, [](double x) { return -1 / (x * x); });
  CHECK_THAT(run(Property::Subgradient, inverse, DType::F32), Passes());
}

TEST_CASE("Subgradient makes ties") {
  const Op every_tie = with_plain_backward(
      catalogue("max").without_kernels(), [](std::vector<Values> in, const std::vector<Values>& v) {
        const double largest = std::ranges::max(in[0]);
        for (double& x : in[0]) x = x == largest ? v[0][0] : 0;
        return in;
      });
  CHECK_THAT(run(Property::NumericalConsistency, every_tie, DType::F32), Passes());
  CHECK_THAT(run(Property::Subgradient, every_tie, DType::F32), Fails("with ties"));
}

TEST_CASE("RelativeAccuracy finds a loss in the tails, near zero and at the extremes") {
  const auto sigmoid = [](const Function& slope) {
    return unary([](auto x) { return 1 / (1 + math::exp(-x)); }, slope);
  };
  const Op cancels =
      sigmoid([](double x) { return 1 / (1 + std::exp(-x)) * (1 - 1 / (1 + std::exp(-x))); });
  const Op exact = sigmoid([](double x) { return 0.25 / std::pow(std::cosh(x / 2), 2); });
  const auto asinh = [](const Function& slope) {
    return unary([](auto x) { return math::asinh(x); }, slope);
  };
  const Op overflows =
      asinh([](double x) { return 1 / std::sqrt(round_to(DType::F32, x * x) + 1); });
  const Op flat_near_zero = unary([](auto x) { return math::cos(x); },
                                  [](double x) { return std::abs(x) < 1e-3 ? 0 : -std::sin(x); });
  for (const DType dtype : {DType::F64, DType::F32, DType::BF16}) {
    for (const Op& right : {exact, sine(), asinh([](double x) { return 1 / std::hypot(x, 1); })})
      CHECK_THAT(run(Property::RelativeAccuracy, right, dtype), Passes());
    for (const Op& wrong : {cancels, overflows, flat_near_zero})
      CHECK_THAT(run(Property::RelativeAccuracy, wrong, dtype),
                 Fails("relative to their own size"));
  }
  CHECK_THAT(run(Property::NumericalConsistency, cancels, DType::F32), Passes());
  CHECK_THAT(run(Property::RelativeAccuracy,
                 with_f64_forward(with_slope(Op("f"), cosine), times(-1, minus_sine)), DType::F32),
             IsInconclusive("give the op a reference"));
}

Op with_jvp(const Op& op, const Function& slope) {
  return op.with_jvp(float_dtypes(), Device::cpu(), [=](const JvpCall& call) {
    fill(call.output_tangent(0),
         [&](Index i) { return at(call.tangent(0), i) * slope(at(call.input(0), i)); });
  });
}

TEST_CASE("ForwardMode") {
  for (const DType dtype : float_dtypes()) {
    const auto check = [&](const Op& op) { return run(Property::ForwardMode, op, dtype); };
    CHECK_THAT(check(with_jvp(sine(), cosine)), Passes());
    CHECK_THAT(check(sine()), IsSkipped("with_jvp()"));
    CHECK_THAT(check(with_jvp(sine(), times(1.02, cosine))), Fails("tangent of output0"));
    CHECK_THAT(check(with_jvp(sine(minus_sine), minus_sine)),
               Fails("tangent of output0") && !Fails("disagree"));
    CHECK_THAT(check(with_jvp(sine(minus_sine), cosine)),
               Fails("the two modes disagree") && !Fails("tangent of"));
    CHECK_THAT(check(sine().with_jvp({dtype}, Device::cpu(), [](const JvpCall&) {})),
               Fails("100 of 100"));
  }
}

TEST_CASE("ForwardMode needs no backward kernel") {
  const auto check = [](const Function& slope) {
    return GradientTestCase(with_jvp(sine().without_kernels(), slope), DType::F32, {{9}})
        .with_property(Property::ForwardMode)
        .run();
  };
  CHECK_THAT(check(cosine), Passes("there is no backward kernel"));
  CHECK_THAT(check(minus_sine), Fails("tangent of output0"));
}

TEST_CASE("ForwardMode allows for the rounding of a moved input, where the output has none") {
  const Function slope = [](double x) { return 1 / x; };
  const Op op =
      with_jvp(unary([](auto x) { return math::log(x); }, slope, Domain::normal(1, 0.05)), slope);
  for (std::uint64_t seed = 0; seed < 50; ++seed)
    CHECK_THAT(GradientTestCase(op, DType::F64, {Shape{}})
                   .with_seed(seed)
                   .with_only_properties({Property::ForwardMode})
                   .run(),
               Passes());
}

TEST_CASE("ForwardMode takes either slope on a kink") {
  for (const double at_zero : {0, 1}) {
    const Function slope = [=](double x) { return x == 0 ? at_zero : x > 0; };
    const Op relu = with_jvp(unary([](auto x) { return math::max(x, 0); }, slope), slope);
    const auto run_at = [&](const Values& x) {
      return GradientTestCase(relu, DType::F32, {{4}})
          .with_input(0, Tensor(DType::F32, {4}, x))
          .with_only_properties({Property::ForwardMode})
          .run();
    };
    CHECK_THAT(run_at({0, 1, -1, 0}), Passes());
    CHECK_THAT(run_at({0, 0, 0, 0}), IsSkipped("no tangent is judged"));
  }
}

Op with_second(const Op& op, const Function& curvature, const Function& slope = cosine) {
  return op.with_double_backward(
      float_dtypes(), Device::cpu(), [=](const DoubleBackwardCall& call) {
        const auto x = [&](Index i) { return at(call.input(0), i); };
        fill(call.gradient(0), [&](Index i) {
          return at(call.cotangent(0), i) * at(call.upstream(0), i) * curvature(x(i));
        });
        fill(call.upstream_gradient(0),
             [&](Index i) { return at(call.cotangent(0), i) * slope(x(i)); });
      });
}

TEST_CASE("SecondOrder, from the f64 backward or else from the reference") {
  const Op wrong_in_f64 = sine().with_backward(
      DType::F64, Device::cpu(), sine(times(2, cosine)).backward(DType::F64, Device::cpu()));
  for (const DType dtype : float_dtypes()) {
    for (const Op& op : {sine(), wrong_in_f64}) {
      const auto check = [&](const Op& candidate) {
        return run(Property::SecondOrder, candidate, dtype);
      };
      CHECK_THAT(check(with_second(op, minus_sine)), Passes());
      CHECK_THAT(check(with_second(op, times(2, minus_sine))), Fails("second gradient of x"));
      CHECK_THAT(check(with_second(op, minus_sine, minus_sine)),
                 Fails("gradient of the upstream gradient of output0"));
    }
    CHECK_THAT(run(Property::SecondOrder, sine(), dtype), IsSkipped("with_double_backward()"));
  }
}

TEST_CASE("SecondOrder is not fooled by a flat branch that both kernels share") {
  const Function slope = [](double x) { return std::abs(x) < 1e-4 ? 0 : -std::sin(x); };
  const Op op = with_second(
      unary([](auto x) { return math::cos(x); }, slope),
      [](double x) { return std::abs(x) < 1e-4 ? 0 : -std::cos(x); }, slope);
  CHECK_THAT(GradientTestCase(op, DType::F32, {{2}})
                 .with_input(0, Tensor(DType::F32, {2}, {0, 1}))
                 .with_property(Property::SecondOrder)
                 .run(),
             Fails("second gradient of x"));
}

}  // namespace
}  // namespace gradcheck::testing
