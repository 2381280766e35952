#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

// Its kernels take any floating-point dtypes, and its backward reads a saved slope.
Op sine(double factor, std::optional<DType> saved = std::nullopt) {
  const auto write = [](const TensorView& view, const auto& value) {
    dispatch_any_float(view.dtype(), [&]<class T>(T) {
      for (Index i = 0; i < view.size(); ++i) view.data<T>()[i] = static_cast<T>(value(i));
    });
  };
  const std::vector dtypes{DType::F8E4M3, DType::F8E5M2, DType::BF16};
  return Op("sine")
      .with_input("x")
      .with_example({{7, 29}})
      .with_saved(
          "slope", [](const std::vector<Shape>& in, const Attrs&) { return in[0]; }, saved)
      .with_reference([](auto in, auto out) {
        for (Index i = 0; i < out[0].size(); ++i) {
          out[0][i] = math::sin(in[0][i]);
          out.saved("slope")[i] = math::cos(in[0][i]);
        }
      })
      .with_forward(dtypes, Device::cpu(),
                    [write](const ForwardCall& call) {
                      const Tensor x = to_host(call.input(0));
                      write(call.output(0), [&](Index i) { return std::sin(x.at(i)); });
                      write(call.saved("slope"), [&](Index i) { return std::cos(x.at(i)); });
                    })
      .with_backward(dtypes, Device::cpu(), [write, factor](const BackwardCall& call) {
        const Tensor slope = to_host(call.saved("slope"));
        const Tensor upstream = to_host(call.upstream(0));
        write(call.gradient(0), [&](Index i) { return factor * slope.at(i) * upstream.at(i); });
      });
}

TEST_CASE("a kernel in an 8-bit dtype is held to its one rounding") {
  for (const DType dtype : float8_dtypes()) {
    for (const Shape& shape : {Shape{7, 29}, Shape{64, 512}}) {
      CHECK_THAT(GradientTestCase(sine(1), dtype, {shape}).run(), Passes());
      CHECK_THAT(GradientTestCase(sine(1.2), dtype, {shape}).run(), Fails());
      CHECK_THAT(
          GradientTestCase(spoiled(sine(1), 0, typical_element_zeroed()), dtype, {shape}).run(),
          Fails());
    }
  }
}

TEST_CASE("an overflow of e4m3 is not taken for memory that was never written") {
  const auto doubling = [](Index written) {
    return Op("doubling")
        .with_elementwise_reference([](auto x) { return 2 * x; })
        .with_backward(DType::F8E4M3, Device::cpu(), [written](const BackwardCall& call) {
          for (Index i = 0; i < written; ++i)
            call.gradient<Float8E4M3>(0)[i] = 2.0 * call.upstream<Float8E4M3>(0)[i];
        });
  };
  const auto with_upstream = [](const Op& op, double last) {
    return GradientTestCase(op, DType::F8E4M3, {{2}})
        .with_upstream(Tensor(DType::F8E4M3, {2}, {1, last}))
        .run();
  };
  CHECK_THAT(with_upstream(doubling(2), -320), IsInconclusive("overflows"));
  const Result unwritten = with_upstream(doubling(1), -1);
  CHECK_THAT(unwritten, Fails("1 of 2 never written"));
  CHECK_THAT(unwritten.replay, Mentions("DType::F8E4M3"));
  // Here the true gradient of that element overflows, so no comparison can blame it.
  CHECK_THAT(with_upstream(doubling(1), -320), Fails("1 of 2 never written"));
}

TEST_CASE("the rounding of an 8-bit saved value is taken out, and hides no fault") {
  for (const DType saved : float8_dtypes()) {
    CHECK_THAT(GradientTestCase(sine(1, saved), DType::BF16, {{64, 64}}).run(), Passes("rounding"));
    CHECK_THAT(GradientTestCase(sine(1.03, saved), DType::BF16, {{64, 64}}).run(), Fails());
  }
}

TEST_CASE("the validator and the fuzzer take each 8-bit kernel") {
  Registry registry;
  registry.add(sine(1));
  const std::vector<Result> results = GradientValidator(registry).validate_op("sine");
  CHECK(std::ranges::count(results, DType::F8E5M2, &Result::dtype) == 1);
  for (const Result& result : results) CHECK_THAT(result, Passes());
  const auto fuzzer = [](double factor) {
    return GradientFuzzer(sine(factor))
        .with_dtypes(float8_dtypes())
        .with_cases(300)
        .with_max_elements(300);
  };
  CHECK_THAT(fuzzer(1), SurvivesFuzzing());
  CHECK_FALSE(SurvivesFuzzing().match(fuzzer(1.5)));
}

}  // namespace
}  // namespace gradcheck::testing
