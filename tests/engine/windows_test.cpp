#include <gradcheck/engine/truth/structure.hpp>

#include "tests/faults/variants.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

/// Output `to` gets `weight` times input `from`.
struct Tap {
  Index to;
  Index from;
  double weight;
};
using Taps = std::vector<Tap>;

Taps three_taps(Index length, bool wraps) {
  Taps taps;
  for (Index i = 0; i < length; ++i) {
    taps.push_back({i, i, 1});
    if (wraps || i > 0) taps.push_back({i, (i + length - 1) % length, 0.75});
    if (wraps || i < length - 1) taps.push_back({i, (i + 1) % length, -1.5});
  }
  return taps;
}

Op filter(const Taps& forward, const Taps& backward) {
  const Op op = Op("filter").with_reference([=](auto in, auto out) {
    const auto* const x = in[0].data();
    auto* const y = out[0].data();
    for (const Tap& tap : forward) y[tap.to] += tap.weight * x[tap.from];
  });
  return with_plain_backward(op, [=](const std::vector<Values>&, const std::vector<Values>& v) {
    Values gradient(v[0].size());
    for (const Tap& tap : backward) gradient[tap.from] += tap.weight * v[0][tap.to];
    return std::vector<Values>{gradient};
  });
}

Result run(const Op& op, DType dtype, Index length) {
  return GradientTestCase(faults::only_in(op, dtype), dtype, {{length}}).run();
}

// Long enough for tiles.
constexpr Index kLength = Index{1} << 15;

TEST_CASE("convolution and pooling show one bf16 element in few evaluations") {
  const auto check = [](const char* name, const std::vector<Shape>& shapes) {
    CAPTURE(name);
    const Op op = faults::only_in(catalogue(name), DType::BF16);
    const Result right = GradientTestCase(op, DType::BF16, shapes).run();
    CHECK_THAT(right, Passes());
    // For each input: a dense upstream gradient, and up to two sparse ones.
    CHECK(right.evaluations <= std::ssize(shapes) * 3 * 64);
    for (const Index position : {Index{0}, Index{77'777}, shapes[0].size() - 1}) {
      const Fault fault = only_fault(
          GradientTestCase(spoiled(op, 0, off_by_rms(position, 1)), DType::BF16, shapes).run());
      CHECK(fault.worst.at(0).coordinates == shapes[0].coordinates(position));
    }
  };
  check("conv2d", {{1, 2, 256, 256}, {2, 2, 3, 3}, {2}});
  check("avg_pool2d", {{1, 2, 256, 256}});
}

TEST_CASE("a window is found in any op that has one") {
  const Index length = 4 * kLength;
  const Op op = filter(three_taps(length, false), three_taps(length, false));
  const Result right = run(op, DType::BF16, length);
  CHECK_THAT(right, Passes());
  CHECK(right.evaluations <= 64);
  CHECK_THAT(run(spoiled(op, 0, off_by_rms(4321, 1)), DType::BF16, length), Fails("[4321]"));
}

TEST_CASE("a window that wraps around neither hides a fault nor raises an alarm") {
  const Taps wrapping = three_taps(kLength, true);
  const Taps padded = three_taps(kLength, false);
  CHECK_THAT(run(filter(wrapping, wrapping), DType::F32, kLength), Passes());
  CHECK_THAT(run(filter(wrapping, padded), DType::F32, kLength), Fails());
  CHECK_THAT(run(filter(padded, wrapping), DType::F32, kLength), Fails());
}

TEST_CASE("one reach far outside the window neither hides a fault nor raises an alarm") {
  const Taps near = three_taps(kLength, false);
  // Into a tile of the same colour, and of the other.
  for (const Index distance : {4096, 4096 + 64}) {
    CAPTURE(distance);
    Taps far = near;
    far.push_back({1000 + distance, 1000, 1});
    CHECK_THAT(run(filter(far, far), DType::F32, kLength), Passes());
    CHECK_THAT(run(filter(far, near), DType::F32, kLength), Fails("[1000]"));
  }
}

TEST_CASE("a row whose upstream gradient is half zeros is not taken for windows") {
  constexpr Index kWidth = 65'537;
  std::vector<double> upstream(kWidth);
  for (Index i = 0; i < kWidth / 2; ++i) upstream[i] = Random(1).sign(i);
  const detail::Signature signature(catalogue("softmax"), DType::F64, {{1, kWidth}},
                                    catalogue("softmax").default_attrs());
  const std::vector inputs{Tensor(DType::F64, {1, kWidth}, upstream)};
  const GradientCheckConfig config;
  detail::EvaluationBudget budget;
  const auto forward = detail::PreciseForward::of(signature, Device::cpu());
  REQUIRE(forward);
  detail::Oracle oracle({detail::Executor(), signature, forward.value_or(detail::PreciseForward{}),
                         inputs, inputs, Random(0)},
                        config, budget);
  CHECK_FALSE(detail::find_tiles(oracle, 0, 0x1p-12, detail::Blocks(oracle.problem(), 0), 64));
}

}  // namespace
}  // namespace gradcheck::testing
