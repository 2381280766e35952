#include <atomic>
#include <thread>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

double tanh_slope(double x) { return 1 - std::tanh(x) * std::tanh(x); }

void check_resolves(const Op& op, DType dtype, double error) {
  CHECK_THAT(GradientTestCase(op, dtype, {{300}}).run(), Passes());
  CHECK_THAT(GradientTestCase(spoiled(op, 0, scaled_by(1 + error)), dtype, {{300}}).run(), Fails());
}

TEST_CASE("an f64 forward kernel stands in for a reference") {
  const Op op =
      with_f64_forward(with_slope(Op("f"), tanh_slope), [](double x) { return std::tanh(x); });
  check_resolves(op, DType::F64, 1e-8);
  check_resolves(op, DType::BF16, 0.01);

  const Op right = catalogue("layer_norm");
  const Op kernels_only =
      Op("g")
          .with_input("x")
          .with_input("weight")
          .with_input("bias")
          .with_attr("eps", 1e-5)
          .with_saved("mean", [](const std::vector<Shape>&, const Attrs&) { return Shape{3}; })
          .with_saved("rstd", [](const std::vector<Shape>&, const Attrs&) { return Shape{3}; })
          .with_forward(DType::F64, Device::cpu(), right.forward(DType::F64, Device::cpu()))
          .with_backward(DType::F16, Device::cpu(), right.backward(DType::F16, Device::cpu()));
  CHECK_THAT(GradientTestCase(kernels_only, DType::F16, {{3, 8}, {8}, {8}}).run(), Passes());
}

TEST_CASE("the noise of a forward that is f32 inside is measured") {
  const Op op = with_slope(Op("f"), tanh_slope);
  for (const DType dtype : {DType::F64, DType::F32}) {
    check_resolves(with_f64_forward(op, [](double x) { return std::tanh(static_cast<float>(x)); }),
                   dtype, 1e-3);
    check_resolves(
        with_f64_forward(op, [](double x) { return 1000 + std::tanh(static_cast<float>(x)); }),
        dtype, 0.5);
    check_resolves(
        op.with_elementwise_reference([](auto x) { return std::tanh(static_cast<float>(x)); }),
        dtype, 1e-3);
  }
}

TEST_CASE("a reference that passes through double is not differenced in Real") {
  const Op op = unary([](auto x) { return x + std::tanh(static_cast<double>(x)); },
                      [](double x) { return 1 + tanh_slope(x); });
  check_resolves(op, DType::F64, 1e-8);
  CHECK_THAT(
      GradientTestCase(op, DType::F64, {{9}}).with_config(GradientCheckConfig::strict()).run(),
      IsError("other slopes in Real"));
}

TEST_CASE("a reference that differs between double and Real is an error") {
  // As an unqualified abs() does, which takes an int.
  const auto magnitude = []<class T>(T x) {
    return std::is_same_v<T, double> ? math::abs(math::trunc(x)) : math::abs(x);
  };
  const Op op = unary(magnitude, [](double x) { return x < 0 ? -1 : 1; });
  for (const Index size : {20, 50'000}) {
    CHECK_THAT(GradientTestCase(op, DType::F32, {{size}}).run(), IsError("in double, but"));
  }
}

TEST_CASE("a random forward is inconclusive") {
  Index calls = 0;
  const Op noisy = with_f64_forward(with_slope(Op("f"), [](double) { return 1; }),
                                    [&](double x) { return x * Random(0).sign(calls++); });
  CHECK_THAT(GradientTestCase(noisy, DType::F64, {{30}}).run(), IsInconclusive("fix its seed"));
}

TEST_CASE("a rare coupling between blocks neither hides a fault nor raises an alarm") {
  constexpr Index kRows = 40;
  const Op op = Op("f").with_reference([](auto in, auto out) {
    for (Index i = 0; i < in[0].size(); ++i) out[0][i] = in[0][i] * in[0][i];
    out[0][in[0].size() - 1] += in[0][0];
  });
  const auto with_coupling = [&](double coupling) {
    return with_plain_backward(op, [=](const std::vector<Values>& in, std::vector<Values> v) {
      const double last = v[0].back();
      for (std::size_t i = 0; i < in[0].size(); ++i) v[0][i] *= 2 * in[0][i];
      v[0][0] += coupling * last;
      return v;
    });
  };
  // Discovery misses the coupling on about half of the seeds.
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    for (const Shape& shape : {Shape{kRows}, Shape{kRows, kRows}}) {
      const auto run = [&](double coupling) {
        return GradientTestCase(with_coupling(coupling), DType::F32, {shape})
            .with_config({.groups = 8})
            .with_seed(seed)
            .run();
      };
      CHECK_THAT(run(1), Passes());
      CHECK_THAT(run(0), Fails());
    }
  }
  // A large case is first tried as an elementwise one.
  for (const std::uint64_t seed : {0, 1}) {
    for (const DType dtype : {DType::F64, DType::F32}) {
      const auto run = [&](double coupling) {
        return GradientTestCase(with_coupling(coupling), dtype, {{300, 300}}).with_seed(seed).run();
      };
      CHECK_THAT(run(1), Passes());
      CHECK_THAT(run(0), Fails("[0, 0]"));
    }
  }
}

TEST_CASE("independent blocks share their evaluations") {
  const auto evaluations = [](const char* op, const std::vector<Shape>& shapes) {
    return GradientTestCase(op, DType::F32, shapes).run().evaluations;
  };
  CHECK(evaluations("tanh", {{100, 100}}) <= 16);
  CHECK(evaluations("softmax", {{1000, 20}}) <= 2 * 20 + 16);
  CHECK(evaluations("matmul", {{30, 20}, {20, 40}}) <= Index{2} * (2 * 20 + 16));
}

TEST_CASE("a reference runs on several threads, unless the op forbids it") {
  std::atomic<int> elsewhere = 0;
  const auto watched = [&, caller = std::this_thread::get_id()](double x) {
    if (std::this_thread::get_id() != caller) ++elsewhere;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return x;
  };
  const auto uses_other_threads = [&](const Op& op, int threads) {
    elsewhere = 0;
    CHECK_THAT(GradientTestCase(op, DType::F64, {{}})
                   .with_config({.precision = Precision::Double, .threads = threads})
                   .run(),
               Passes());
    return elsewhere > 0;
  };
  const Op identity = with_slope(Op("f"), [](double) { return 1; });
  const Op reference =
      identity.with_elementwise_reference([=](auto x) { return watched(static_cast<double>(x)); });
  const Op kernel = with_f64_forward(identity, watched);
  CHECK(uses_other_threads(reference, 2));
  CHECK_FALSE(uses_other_threads(reference, 1));
  CHECK_FALSE(uses_other_threads(reference.with_serial_reference(), 2));
  CHECK_FALSE(uses_other_threads(kernel, 2));
  CHECK(uses_other_threads(kernel.with_thread_safe_kernels(), 2));
}

}  // namespace
}  // namespace gradcheck::testing
