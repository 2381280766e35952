// A fused op with two outputs: h = x + residual, and y = RMSNorm(h) * weight.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

namespace {

enum class Mistake : std::uint8_t { None, NoProjection, NoUpstreamOfH, NoRemainder };

void backward(const BackwardCall& call, Mistake mistake) {
  const auto* weight = call.input<BFloat16>(2);
  const Index width = call.input(2).size();
  const Index summed = mistake == Mistake::NoRemainder ? width / 8 * 8 : width;
  std::vector<float> h(width);
  std::vector<float> weight_gradient(width);
  for (Index first = 0; first < call.input(0).size(); first += width) {
    const auto* x = call.input<BFloat16>(0) + first;
    const auto* residual = call.input<BFloat16>(1) + first;
    const auto* dy = call.upstream<BFloat16>(0) + first;
    const auto* dh = call.upstream<BFloat16>(1) + first;
    float squares = 0;
    float dot = 0;
    for (Index k = 0; k < width; ++k) h[k] = x[k] + residual[k];
    for (Index k = 0; k < width; ++k) squares += h[k] * h[k];
    for (Index k = 0; k < summed; ++k) dot += dy[k] * weight[k] * h[k];
    const float scale = 1 / std::sqrt(squares / static_cast<float>(width) + 1e-6F);
    const float projection =
        mistake == Mistake::NoProjection ? 0 : dot * scale * scale / static_cast<float>(width);
    for (Index k = 0; k < width; ++k) {
      const float passed_on = mistake == Mistake::NoUpstreamOfH ? 0.F : static_cast<float>(dh[k]);
      call.gradient<BFloat16>(0)[first + k] = call.gradient<BFloat16>(1)[first + k] =
          scale * (dy[k] * weight[k] - h[k] * projection) + passed_on;
      weight_gradient[k] += dy[k] * h[k] * scale;
    }
  }
  std::ranges::copy(weight_gradient, call.gradient<BFloat16>(2));
}

Op add_rms_norm(Mistake mistake) {
  const Domain activations = Domain::normal().with_bounds(-100, 100);
  return Op("add_rms_norm")
      .with_input("x", activations)
      .with_input("residual", activations)
      .with_input("weight", Domain::normal(1, 0.25).with_bounds(-100, 100))
      .with_output("y")
      .with_output("h")
      .with_example({{4, 16}, {4, 16}, {16}})
      .with_fuzz_shapes(FuzzShapes::rowwise(3))
      .with_reference([](auto in, auto out) {
        const Index width = in[2].size();
        for (Index first = 0; first < in[0].size(); first += width) {
          ScalarOf<decltype(in)> squares = 0;
          for (Index i = first; i < first + width; ++i) {
            out[1][i] = in[0][i] + in[1][i];
            squares += out[1][i] * out[1][i];
          }
          const auto scale = 1 / math::sqrt(squares / width + 1e-6);
          for (Index k = 0; k < width; ++k)
            out[0][first + k] = out[1][first + k] * scale * in[2][k];
        }
      })
      .with_backward(DType::BF16, Device::cpu(),
                     [=](const BackwardCall& call) { backward(call, mistake); });
}

Result check(Mistake mistake) {
  return GradientTestCase(add_rms_norm(mistake), DType::BF16, {{4, 8192}, {4, 8192}, {8192}}).run();
}

}  // namespace

TEST_CASE("add_rms_norm") {
  CHECK(check(Mistake::None).passed());
  CHECK(check(Mistake::NoProjection).verdict == Verdict::Fail);

  const Fault fault = check(Mistake::NoUpstreamOfH).property("NumericalConsistency").faults.at(0);
  CHECK(fault.diagnosis.value().description == "independent of the upstream gradient of h");

  const Result shrunk =
      GradientFuzzer(add_rms_norm(Mistake::NoRemainder)).with_cases(10).run().at(1);
  CHECK(shrunk.message == "with row at 8 or 16 it passes, and at 9 it fails");
}
