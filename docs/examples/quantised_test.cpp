// The examples of docs/quantised.md.
#include <cmath>

#include <gradcheck/catch2.hpp>

namespace {

using namespace gradcheck;

void learned_step_backward(const BackwardCall& call) {
  double of_step = 0;
  for (Index i = 0; i < call.input(0).size(); ++i) {
    const double ratio = static_cast<double>(call.input<float>(0)[i]) / *call.input<float>(1);
    call.gradient<float>(0)[i] = call.upstream<float>(0)[i];
    of_step += call.upstream<float>(0)[i] * (std::floor(ratio + 0.5) - ratio);
  }
  *call.gradient<float>(1) = static_cast<float>(of_step);
}

TEST_CASE("a surrogate with a held value") {
  const Op learned_step =
      Op("learned_step")
          .with_input("x")
          .with_input("step", Domain::positive())
          .with_elementwise_reference([](auto x, auto s) { return math::floor(x / s + 0.5) * s; })
          .with_surrogate([](auto in, auto out, const Attrs&, auto held) {
            for (Index i = 0; i < out[0].size(); ++i) {
              const auto ratio = held[0][i] / held[1][0];
              out[0][i] = in[0][i] + in[1][0] * (math::floor(ratio + 0.5) - ratio);
            }
          })
          .with_backward(DType::F32, Device::cpu(), learned_step_backward);
  CHECK_THAT(GradientTestCase(learned_step, DType::F32, {{64, 96}, {}}), PassesGradcheck());
}

}  // namespace
