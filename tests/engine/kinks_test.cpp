#include <algorithm>
#include <numeric>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Lists = std::vector<Values>;
/// Shares out one upstream value among the elements of a window.
using Share =
    std::function<void(std::span<const double> x, double upstream, std::span<double> gradient)>;

// The value of rank `rank`, counted from the largest, in each window of a vector.
Op order_statistic(Index window, Index stride, Index rank, const Share& share) {
  const auto count = [=](Index size) { return (size - window) / stride + 1; };
  const Op op =
      Op("f")
          .with_input("x")
          .with_shape_rule([=](const std::vector<Shape>& in, const Attrs&) {
            return std::vector{Shape{count(in[0].size())}};
          })
          .with_reference([=](auto in, auto out) {
            for (Index k = 0; k < out[0].size(); ++k) {
              std::vector values(&in[0][k * stride], &in[0][k * stride] + window);
              std::nth_element(values.begin(), values.begin() + rank, values.end(), std::greater());
              out[0][k] = values[rank];
            }
          });
  return with_plain_backward(op, [=](const Lists& in, const Lists& v) {
    Values gradient(in[0].size());
    for (Index k = 0; k < std::ssize(v[0]); ++k)
      share(std::span(in[0]).subspan(k * stride, window), v[0][k],
            std::span(gradient).subspan(k * stride, window));
    return Lists{gradient};
  });
}

// `weight(which, count)` is the share of one of `count` elements that have the value of this rank.
Share among_ties(Index rank, const std::function<double(Index, Index)>& weight) {
  return [=](std::span<const double> x, double upstream, std::span<double> gradient) {
    Values sorted(x.begin(), x.end());
    std::ranges::sort(sorted, std::greater());
    const Index count = std::ranges::count(x, sorted[rank]);
    Index which = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (x[i] == sorted[rank]) gradient[i] += upstream * weight(which++, count);
    }
  };
}

double first(Index which, Index /*count*/) { return which == 0 ? 1 : 0; }
double last(Index which, Index count) { return which == count - 1 ? 1 : 0; }
double evenly(Index /*which*/, Index count) { return 1 / static_cast<double>(count); }
double each_all(Index /*which*/, Index /*count*/) { return 1; }
double none_if_tied(Index /*which*/, Index count) { return count == 1 ? 1 : 0; }
double out_of_range(Index which, Index count) {
  return count == 1 ? 1 : which == 0 ? 2 : which == 1 ? -1 : 0;
}

Result run_at(const Op& op, DType dtype, const Values& x) {
  return GradientTestCase(op, dtype, {{std::ssize(x)}})
      .with_input(0, Tensor(dtype, {std::ssize(x)}, x))
      .run();
}

TEST_CASE("tied maxima may share the gradient in any way, but only that much of it") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const auto& weight) {
      return run_at(order_statistic(3, 3, 0, among_ties(0, weight)), dtype, {0.6, 0.6, 0.3});
    };
    for (const auto valid : {first, last, evenly})
      CHECK_THAT(run(valid), Passes("2 elements on a kink"));
    CHECK_THAT(run(each_all), Fails("2 tied elements (x[0], x[1])"));
    CHECK_THAT(run(none_if_tied), Fails("but have 0 between them"));
    CHECK_THAT(run(out_of_range), Fails("over budget"));
  }
}

TEST_CASE("a median of three ties has valid gradients that no one-sided slope shows") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const auto& weight) {
      return run_at(order_statistic(5, 5, 2, among_ties(2, weight)), dtype, {2, 1, 1, 1, -1});
    };
    for (const auto valid : {first, last, evenly}) CHECK_THAT(run(valid), Passes());
    for (const auto invalid : {each_all, none_if_tied, out_of_range})
      CHECK_THAT(run(invalid), Fails());
  }
  const Result many =
      run_at(order_statistic(301, 301, 150, among_ties(150, first)), DType::F32, Values(301, 1));
  CAPTURE(many);
  CHECK(many.verdict < Verdict::Fail);
}

TEST_CASE("the kinks of overlapping windows may cancel in the sum") {
  const Op op = order_statistic(2, 1, 0, among_ties(0, first));
  CHECK_THAT(GradientTestCase(op, DType::F32, {{3}})
                 .with_input(0, Tensor(DType::F32, {3}, {1, 1, 1}))
                 .with_upstream(Tensor(DType::F32, {2}, {1, -1}))
                 .run(),
             Passes());
}

TEST_CASE("group probes keep ties together") {
  const Domain after_relu = matrix_of([](double z, Index, Index) { return std::max(z, 0.0); });
  for (const Index stride : {2, 4}) {
    const auto run = [&](const Op& op) {
      return GradientTestCase(op.with_domain("x", after_relu), DType::BF16, {{6000}})
          .with_config({.groups = 8})
          .run();
    };
    const auto pool = [&](const auto& weight) {
      return order_statistic(4, stride, 0, among_ties(0, weight));
    };
    for (const auto valid : {first, evenly}) CHECK_THAT(run(pool(valid)), Passes("moved together"));
    for (const auto invalid : {each_all, none_if_tied}) CHECK_THAT(run(pool(invalid)), Fails());
    CHECK_THAT(run(spoiled(pool(first), 0, scaled_by(1.02))), Fails());
    for (const Index position : {10, 1001, 4002, 5999})
      CHECK_THAT(run(spoiled(pool(first), 0, off_by_rms(position, 3))), Fails());
  }
}

TEST_CASE("a step that only crosses into a piece does not bound its slope") {
  const Tensor x(DType::F16, {9}, {0, 0, 0, 0, 0.6875, 0, 0, 0, 0});
  const GradientTestCase tied = GradientTestCase("sort", DType::F16, {{9}}).with_input(0, x);
  Index passes = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Result result = tied.with_seed(seed).run();
    CHECK_THAT(result, Passes() || IsInconclusive("too many ties"));
    passes += result.passed() ? 1 : 0;
  }
  CHECK(passes >= 190);
}

TEST_CASE("ties that make two windows look independent blame no kernel") {
  const GradientTestCase tied = GradientTestCase("max_pool2d", DType::BF16, {{3, 2}})
                                    .with_attr("kernel_size", {2, 3})
                                    .with_attr("stride", {1, 1})
                                    .with_attr("padding", {0, 1})
                                    .with_attr("dilation", {2, 1})
                                    .with_input(0, Tensor(DType::BF16, {3, 2}, Values(6, 1)))
                                    .with_upstream(Tensor(DType::BF16, {1, 2}, {1, 1}));
  for (std::uint64_t seed = 0; seed < 200; ++seed) CHECK_THAT(tied.with_seed(seed).run(), Passes());
}

TEST_CASE("ties that differences miss do not pass for a bias") {
  const Op right =
      catalogue("sort").with_domain(catalogue("sort").input_names()[0], Domain::normal(8, 1));
  for (std::uint64_t seed = 0; seed < 2; ++seed) {
    CHECK_THAT(GradientTestCase(right, DType::BF16, {{930}}).with_seed(seed).run(), Passes());
  }
}

TEST_CASE("the many kinks of a long sort do not pass for noise") {
  constexpr Index kSize = 20'000;
  Values x(kSize);
  for (Index i = 0; i < kSize; ++i) x[i] = static_cast<double>(i * 7919 % kSize);
  const auto run = [&](const Op& op) {
    return GradientTestCase(op, DType::BF16, {{kSize}})
        .with_input(0, Tensor(DType::BF16, {kSize}, x))
        .with_config({.groups = 32})
        .run();
  };
  CHECK_THAT(run(catalogue("sort")), Passes("moved together"));
  CHECK_THAT(run(spoiled(catalogue("sort"), 0, scaled_by(1.02))), Fails());
  CHECK_THAT(run(spoiled(catalogue("sort"), 0, off_by_rms(1001, 3))), Fails());
}

TEST_CASE("two inputs that tie cannot both have the whole gradient") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](double of_a, double of_b) {
      const Op op = with_plain_backward(
          Op("f").with_input("a").with_input("b").with_elementwise_reference(
              [](auto a, auto b) { return math::max(a, b); }),
          [=](const Lists& in, const Lists& v) {
            Lists gradients{v[0], v[0]};
            for (std::size_t i = 0; i < v[0].size(); ++i) {
              gradients[0][i] *= in[0][i] == in[1][i] ? of_a : in[0][i] > in[1][i];
              gradients[1][i] *= in[0][i] == in[1][i] ? of_b : in[0][i] < in[1][i];
            }
            return gradients;
          });
      return GradientTestCase(op, dtype, {{4}, {4}})
          .with_inputs({Tensor(dtype, {4}, {1, 2, 3, 4}), Tensor(dtype, {4}, {0, 2, 5, 4})})
          .run();
    };
    CHECK_THAT(run(1, 0), Passes());
    CHECK_THAT(run(0.5, 0.5), Passes());
    CHECK_THAT(run(1, 1), Fails("tied elements (a["));
    CHECK_THAT(run(0, 0), Fails());
  }
}

TEST_CASE("a clamp between equal bounds may give the gradient to any one of the three") {
  const auto run = [](const Values& shares) {
    const Op clamp = Op("f").with_elementwise_reference(
        [](auto x, auto low, auto high) { return math::min(math::max(x, low), high); });
    const Op op = with_plain_backward(clamp, [=](const Lists& in, const Lists& v) {
      Lists gradients(3, v[0]);
      for (std::size_t i = 0; i < v[0].size(); ++i) {
        const double y = std::min(std::max(in[0][i], in[1][i]), in[2][i]);
        const bool is_tied = in[0][i] == in[1][i] && in[1][i] == in[2][i];
        const int chosen = y == in[2][i] ? 2 : y == in[1][i] ? 1 : 0;
        for (const int k : {0, 1, 2}) gradients[k][i] *= is_tied ? shares[k] : k == chosen ? 1 : 0;
      }
      return gradients;
    });
    const Shape shape{2000};
    const Tensor x(DType::F32, shape, Values(shape.size(), 0.75));
    return GradientTestCase(op, DType::F32, {shape, shape, shape}).with_inputs({x, x, x}).run();
  };
  CHECK_THAT(run({1, 0, 0}), Passes());
  CHECK_THAT(run({0, 1, 0}), Passes());
  CHECK_THAT(run({0, 0, 1}), Passes());
  CHECK_THAT(run({1, 0, 1}), Fails());
}

TEST_CASE("group probes find a tie between two inputs where both get the gradient") {
  const auto run = [](double of_b) {
    const Op sum_of_maxima = Op("f")
                                 .with_input("a")
                                 .with_input("b")
                                 .with_shape_rule([](const std::vector<Shape>&, const Attrs&) {
                                   return std::vector<Shape>{{}};
                                 })
                                 .with_reference([](auto in, auto out) {
                                   for (Index i = 0; i < in[0].size(); ++i)
                                     out[0][0] += math::max(in[0][i], in[1][i]);
                                 });
    const Op op = with_plain_backward(sum_of_maxima, [=](Lists in, const Lists& v) {
      for (std::size_t i = 0; i < in[0].size(); ++i) {
        const double difference = in[0][i] - in[1][i];
        in[0][i] = v[0][0] * (difference >= 0);
        in[1][i] = v[0][0] * (difference == 0 ? of_b : difference < 0);
      }
      return in;
    });
    return GradientTestCase(op, DType::F32, {{64}, {64}})
        .with_only_properties({GradientProperty::Subgradient})
        .with_config({.groups = 8})
        .run();
  };
  CHECK_THAT(run(0), Passes());
  CHECK_THAT(run(1), Fails("tied elements"));
}

TEST_CASE("a computed kink takes either slope, in each output by itself") {
  const auto run = [](double at_zero) {
    const Op op = with_plain_backward(
        Op("f").with_elementwise_reference([](auto x, auto b) { return math::max(x + b, 0); }),
        [=](const Lists& in, const Lists& v) {
          Values gradient = v[0];
          for (std::size_t i = 0; i < gradient.size(); ++i)
            gradient[i] *= in[0][i] == -in[1][0] ? at_zero * (i % 2) : in[0][i] > -in[1][0];
          return Lists{gradient, {std::accumulate(gradient.begin(), gradient.end(), 0.0)}};
        });
    return GradientTestCase(op, DType::F32, {{4}, {}})
        .with_inputs({Tensor(DType::F32, {4}, {-2, -2, 1, -3}), Tensor(DType::F32, {}, {2})})
        .with_upstream(Tensor(DType::F32, {4}, {1, -1, 1, 1}))
        .run();
  };
  CHECK_THAT(run(1), Passes());
  CHECK_THAT(run(2), Fails());
}

TEST_CASE("a kernel in f32 may round an input across a kink, and take the slope there") {
  const auto run = [](DType dtype, double x, double threshold, double left_slope, Index seed) {
    const Op op =
        unary([](auto x) { return math::abs(x + 10 - 10.25); },
              [=](double x) { return static_cast<float>(x + 10) > threshold ? 1 : left_slope; });
    Values values(seed % 2 == 0 ? 3 : 50'000);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = 1 + 0x1p-15 * static_cast<double>(i);
    values[1] = x;
    return GradientTestCase(op, dtype, {{std::ssize(values)}})
        .with_input(0, Tensor(dtype, {std::ssize(values)}, values))
        .with_seed(seed)
        .run();
  };
  const double close = 0.25 + 0x1p-22;
  for (Index seed = 0; seed < 8; ++seed) {
    CHECK_THAT(run(DType::F32, close, 10.25, -1, seed), Passes());
    CHECK_THAT(run(DType::F32, close, 10.25, -2, seed), Fails());
    CHECK_THAT(run(DType::F32, 0.25001, 10.2501, -1, seed), Fails());
    CHECK_THAT(run(DType::F64, close, 10.25, -1, seed), Fails());
  }
}

TEST_CASE("a narrow kernel may round a threshold, but not miss it") {
  const auto run = [](DType dtype, double threshold, Index size) {
    const Op op = unary([](auto x) { return x < 0.7 ? x : decltype(x)(0.7); },
                        [=](double x) { return x < threshold ? 1 : 0; });
    Values x(size);
    for (Index i = 0; i < size; ++i)
      x[i] =
          round_to(dtype, 0.7) + static_cast<double>(i % 41 - 20) * detail::spacing_at(dtype, 0.7);
    return run_at(op, dtype, x);
  };
  for (const Index size : {41, 70'000}) {
    CHECK_THAT(run(DType::BF16, round_to(DType::BF16, 0.7), size), Passes("on a kink"));
    CHECK_THAT(run(DType::BF16, 0.695, size), Fails());
    CHECK_THAT(run(DType::F16, round_to(DType::BF16, 0.69), size), Fails());
  }
}

// The largest `kept` of each row of x + b, in order. The kernel rounds the sums first.
Op top_values(Index kept, double scale) {
  const Op op = Op("top_values")
                    .with_input("x")
                    .with_input("b")
                    .with_shape_rule([=](const std::vector<Shape>& in, const Attrs&) {
                      return std::vector{Shape{in[0][0], kept}};
                    })
                    .with_reference([=](auto in, auto out) {
                      const Index width = in[1].size();
                      for (Index row = 0; row < in[0].size() / width; ++row) {
                        std::vector scores(in[1].begin(), in[1].end());
                        for (Index k = 0; k < width; ++k) scores[k] += in[0][row * width + k];
                        std::ranges::sort(scores, std::greater());
                        std::copy_n(scores.begin(), kept, &out[0][row * kept]);
                      }
                    });
  return with_plain_backward(op, [=](const Lists& in, const Lists& v) {
    const Index width = std::ssize(in[1]);
    Lists gradients{Values(in[0].size()), Values(width)};
    for (Index row = 0; row < std::ssize(in[0]) / width; ++row) {
      std::vector<Index> order(width);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](Index k) {
        return std::pair(-round_to(DType::BF16, in[0][row * width + k] + in[1][k]), k);
      });
      for (Index rank = 0; rank < kept; ++rank) {
        gradients[0][row * width + order[rank]] = scale * v[0][row * kept + rank];
        gradients[1][order[rank]] += scale * v[0][row * kept + rank];
      }
    }
    return gradients;
  });
}

TEST_CASE("a choice of rounded values that shows in no output blames no kernel") {
  // Each row has two sums that round to one value, and the kernel takes the smaller first.
  Values x;
  for (Index row = 0; row < 12; ++row) x.insert(x.end(), {1 + 0.25 * row, -1, 1 + 0.25 * row, 0});
  for (const Index kept : {1, 3}) {
    const auto run = [&](double scale) {
      return GradientTestCase(top_values(kept, scale), DType::BF16, {{12, 4}, {4}})
          .with_input(0, Tensor(DType::BF16, {12, 4}, x))
          .with_input(1, Tensor(DType::BF16, {4}, {0x1p-11, 0.5, 0x3p-11, 0.25}))
          .run();
    };
    CHECK_THAT(run(1), IsInconclusive("choose by rounded values"));
    CHECK_THAT(run(1.5), Fails());
  }
}

TEST_CASE("outputs that are right at the given inputs are not blamed for a steep slope") {
  Values b(12, 1);
  b[7] = -6e-5;
  b[10] = 2e-5;
  for (std::uint64_t seed = 628168; seed < 628176; ++seed) {
    const Result result =
        GradientTestCase("div", DType::F16, {{2}, {6, 2}})
            .with_device(Device::cpu())
            .with_seed(seed)
            .with_inputs({Tensor(DType::F16, {2}, {0, 1}), Tensor(DType::F16, {6, 2}, b)})
            .with_upstream(Tensor(DType::F16, {6, 2}, Values(12, 1)))
            .run();
    CHECK_THAT(result, IsInconclusive("overflows the dtype"));
  }
}

TEST_CASE("a pooling has no rounding to excuse the runner-up") {
  const Share runner_up = among_ties(1, first);
  CHECK_THAT(run_at(order_statistic(2, 2, 0, runner_up), DType::BF16, {1, 1 + 0x1p-7}), Fails());
}

TEST_CASE("a jump takes the slope of either side, and a pole none") {
  const auto run_with = [](double on_jump) {
    const Op step = unary([](auto x) { return x > 0 ? 2 * x + 1 : x; },
                          [=](double x) { return x == 0  ? on_jump
                                                 : x > 0 ? 2
                                                         : 1; });
    return run_at(step, DType::F32, {-1, 0, 1});
  };
  for (const double valid : {1.0, 1.5, 2.0}) CHECK_THAT(run_with(valid), Passes("on a kink"));
  for (const double other : {0.0, 2.1, 1000.0}) CHECK_THAT(run_with(other), IsInconclusive());
  const Op sign = unary([](auto x) { return decltype(x)(x > 0   ? 1
                                                        : x < 0 ? -1
                                                                : 0); },
                        [](double) { return 0; });
  CHECK_THAT(run_at(sign, DType::F32, {-1, 0, 1}), Passes());
  const Op root = unary([](auto x) { return math::sqrt(x); },
                        [](double x) { return 0.5 / std::sqrt(x); }, Domain::positive());
  CHECK_THAT(run_at(root, DType::F32, {0, 1}), IsInconclusive());
}

}  // namespace
}  // namespace gradcheck::testing
