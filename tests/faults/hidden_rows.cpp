// Faults that hide behind an allowance, and right kernels that need one.
#include <algorithm>
#include <array>
#include <numeric>

#include "tests/faults/row.hpp"
#include "tests/faults/shipping.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/variants.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

/// Logits that give the first class this probability.
Values sure_row(Index classes, double probability) {
  Values logits(classes);
  logits[0] = std::log(probability / (1 - probability) * static_cast<double>(classes - 1));
  return logits;
}

/// Each probability is rounded to `dtype` before the label's 1 is taken off.
Op cross_entropy_through(DType dtype) {
  const auto forward = [](const ForwardCall& call) {
    const std::vector<float> x = load_as<float>(call.input(0));
    std::array<float, 16> lanes{};
    for (std::size_t i = 0; i < x.size(); ++i) lanes[i % lanes.size()] += std::exp(x[i] - x[0]);
    store(Values{std::log(std::accumulate(lanes.begin(), lanes.end(), 0.0F))}, call.output(0));
  };
  const Op op = with_plain_backward(
      cross_entropy().without_kernels(), [=](const Tensors& in, const Tensors& g) {
        const Index rows = std::ssize(in[1]);
        Values p = row_softmax_of(in[0], rows);
        for (double& value : p) value = round_to(dtype, value);
        return Tensors{
            cross_entropy_gradient(p, in[1], Values(rows, g[0][0] / static_cast<double>(rows)))};
      });
  // For one row whose label is the first class.
  return op.with_forward(DType::F32, Device::cpu(), forward);
}

void add_sure_labels(std::vector<Row>& rows) {
  Values logits = sure_row(8, 0.999);
  logits.insert(logits.end(), {0.5, -1, 0.25, 1, -0.5, 0, 1.5, -2});
  rows.push_back({.label = "cross-entropy rounds a sure label's probability before it takes off 1",
                  .right = cross_entropy_through(DType::F32),
                  .faulty = cross_entropy_through(DType::BF16),
                  .at = {{{2, 8}, {2}}, {logits, {0}}},
                  .dtypes = {DType::BF16}});
  for (const auto& [classes, probability] : {std::pair<Index, double>(1000, 0.999), {2, 0.9999}}) {
    rows.push_back({.label = "cross-entropy of one sure label",
                    .right = cross_entropy_through(DType::F32),
                    .faulty = cross_entropy_through(DType::F16),
                    .at = {{{1, classes}, {1}}, {sure_row(classes, probability), {0}}},
                    .dtypes = {DType::F32}});
  }
}

void add_unused_input(std::vector<Row>& rows) {
  const auto with_leak = [](double leak) {
    const Op op =
        Op("first").with_elementwise_reference([](auto x, auto /*unused*/) { return 2 * x; });
    return with_plain_backward(op, [=](const Tensors&, Tensors g) {
      scaled_by(2)(g[0]);
      return Tensors{g[0], Values(g[0].size(), leak)};
    });
  };
  for (const auto& [dtype, leak] :
       {std::pair(DType::BF16, 0.01), {DType::F32, 1e-6}, {DType::F64, 1e-30}}) {
    rows.push_back({.label = "an input that no output depends on gets a constant gradient",
                    .right = with_leak(0),
                    .faulty = with_leak(leak),
                    .at = {{{40}, {40}}},
                    .dtypes = {dtype}});
  }
}

// exp(x^2 / 2), as log_ndtr's slope has it, less the same again by way of the rounded output.
void add_unstable_formula(std::vector<Row>& rows) {
  const Op op =
      Op("tail").with_elementwise_reference([](auto x) { return -x * x / 2 - math::log(-x); });
  const auto from_output = [](const BackwardCall& call) {
    const Values x = load(call.input(0)), y = load(call.output(0));
    Values dx = load(call.upstream(0));
    for (std::size_t i = 0; i < dx.size(); ++i)
      dx[i] *= std::exp(-(y[i] + x[i] * x[i] / 2)) - 1 / x[i];
    store(dx, call.gradient(0));
  };
  rows.push_back({.label = "a slope that is an exponential of a large rounded output",
                  .right = with_slope(op, [](double x) { return -x - 1 / x; }),
                  .faulty = op.with_backward(DType::F32, Device::cpu(), from_output),
                  .at = {{{3}}, {{-3000, -2999, -3001}}},
                  .dtypes = {DType::F32}});
}

void add_accumulated_sum(std::vector<Row>& rows) {
  const auto adding = [](bool overwrites) {
    const auto backward = [=](const BackwardCall& call) {
      const std::vector<float> g = load_as<float>(call.upstream(0));
      float* const dbias = call.gradient<float>(1);
      const auto width = static_cast<std::size_t>(call.input(1).size());
      if (overwrites) std::fill_n(dbias, width, 0);
      for (std::size_t i = 0; i < g.size(); ++i) dbias[i % width] += g[i];
      store(g, call.gradient(0));
    };
    const Op op = catalogue("add").without_kernels();
    return op.with_accumulation(op.input_names()[1])
        .with_backward(DType::F32, Device::cpu(), backward);
  };
  rows.push_back({.label = "a bias gradient that is added to, row by row",
                  .right = adding(false),
                  .faulty = adding(true),
                  .at = {{{65'536, 8}, {8}}},
                  .dtypes = {DType::F32}});
}

// Every third element is masked.
void add_masked_outputs(std::vector<Row>& rows) {
  const auto log_softmax = [](bool sums_masked) {
    const Op op = Op("masked_log_softmax").with_input("x").with_reference([](auto in, auto out) {
      auto total = 0 * in[0][1];
      for (Index i = 0; i < in[0].size(); ++i) {
        out[0][i] = in[0][i];
        if (i % 3 == 0) out[0][i] = -HUGE_VAL;
        if (i % 3 != 0) total += math::exp(in[0][i]);
      }
      for (auto& y : out[0]) y -= math::log(total);
    });
    return with_gradient(op, [=](Values x, const Values& g) {
      double total = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        total += i % 3 != 0 || sums_masked ? g[i] : 0;
        if (i % 3 == 0) x[i] = -HUGE_VAL;
      }
      Values dx = softmax_of(x);
      for (std::size_t i = 0; i < x.size(); ++i) dx[i] = i % 3 == 0 ? 0 : g[i] - dx[i] * total;
      return dx;
    });
  };
  rows.push_back({.label = "a masked log-softmax sums the masked places' upstream gradient",
                  .right = log_softmax(false),
                  .faulty = log_softmax(true),
                  .at = {{{12}}}});
  const auto fill = [](bool passes_all) {
    const Op op = Op("masked_fill").with_input("x").with_reference([](auto in, auto out) {
      std::ranges::copy(in[0], out[0].begin());
      for (Index i = 0; i < in[0].size(); i += 3) out[0][i] = -HUGE_VAL;
    });
    return with_gradient(op, [=](const Values&, Values g) {
      for (std::size_t i = 0; i < g.size() && !passes_all; i += 3) g[i] = 0;
      return g;
    });
  };
  rows.push_back({.label = "a fill with minus infinity passes the gradient on",
                  .right = fill(false),
                  .faulty = fill(true),
                  .at = {{{12}}}});
  rows.push_back({.label = "an output that is infinite because the reference overflows",
                  .right = unary([](auto x) { return math::log1p(math::exp(x)); },
                                 [](double x) { return x > 0 ? 1 : 0; }),
                  .at = {{{2}}, {{728, -800}}},
                  .right_verdict = Verdict::Inconclusive});
  // As the limit of a finite mask, it has a slope of 1 everywhere.
  const Op add =
      Op("add_mask").with_elementwise_reference([](auto x) { return x + (x < 0 ? -HUGE_VAL : 0); });
  rows.push_back({.label = "a mask of minus infinity that is added",
                  .right = with_slope(add, [](double) { return 1; }),
                  .at = {{{12}}},
                  .right_verdict = Verdict::Inconclusive});
}

// The largest of each row of x + b, with zeros around it. The kernels round the sum first.
void add_router(std::vector<Row>& rows) {
  const Op op = Op("router")
                    .with_input("x")
                    .with_input("b")
                    .with_shape_rule([](const std::vector<Shape>& shapes, const Attrs&) {
                      return std::vector{shapes[0]};
                    })
                    .with_reference([](auto in, auto out) {
                      const Index width = in[1].size();
                      for (Index first = 0; first < in[0].size(); first += width) {
                        const auto score = [&](Index k) { return in[0][first + k] + in[1][k]; };
                        Index best = 0;
                        for (Index k = 0; k < width; ++k) {
                          out[0][first + k] = 0;
                          if (score(k) > score(best)) best = k;
                        }
                        out[0][first + best] = score(best);
                      }
                    });
  const auto routed = [](const Values& x, const Values& b) {
    Values y(x.size());
    for (std::size_t first = 0; first < x.size(); first += b.size()) {
      Values scores(b.size());
      for (std::size_t k = 0; k < b.size(); ++k)
        scores[k] = round_to(DType::BF16, x[first + k] + b[k]);
      const auto best = std::ranges::max_element(scores);
      y[first + (best - scores.begin())] = *best;
    }
    return y;
  };
  const auto forward = [=](const ForwardCall& call) {
    store(routed(load(call.input(0)), load(call.input(1))), call.output(0));
  };
  const auto backward = [=](const Tensors& in, const Tensors& g) {
    Tensors gradients{routed(in[0], in[1]), Values(in[1].size())};
    for (std::size_t i = 0; i < in[0].size(); ++i) {
      gradients[0][i] = gradients[0][i] == 0 ? 0 : g[0][i];
      gradients[1][i % in[1].size()] += gradients[0][i];
    }
    return gradients;
  };
  const Op right = only_in(with_plain_backward(op, backward), DType::BF16)
                       .with_forward(DType::BF16, Device::cpu(), forward);
  for (const Point& at :
       {Point{{{4}, {4}}, {{1}, {0x1p-11, 0x2p-11, 0x3p-11, 0x4p-11}}}, Point{{{256, 16}, {16}}}}) {
    rows.push_back({.label = "a router that chooses by rounded scores",
                    .right = right,
                    .faulty = with_spoiled_gradient(right, 0, scaled_by(1.125)),
                    .at = at,
                    .dtypes = {DType::BF16}});
    rows.push_back({.label = "such a router, whose bias has a wrong gradient",
                    .right = right,
                    .faulty = with_spoiled_gradient(right, 1, scaled_by(1.125)),
                    .at = at,
                    .dtypes = {DType::BF16},
                    .repeats_right = true});
  }
}

// The third row of x is large, so its gradient is small.
void add_small_row(std::vector<Row>& rows) {
  Values x(std::size_t{8} * 256);
  for (Index i = 0; i < std::ssize(x); ++i) x[i] = Random(1).normal(i) * (i / 256 == 2 ? 1000 : 1);
  const Op right = shipping_op("rms_norm", Summation::RoundedProducts);
  const auto scale_row = [](Values& gradient) {
    for (Index i = 512; i < 768; ++i) gradient[i] *= 1.05;
  };
  rows.push_back({.label = "a small row of a norm's gradient is 5% too large",
                  .right = right,
                  .faulty = with_spoiled_gradient(right, 0, scale_row),
                  .at = {{{8, 256}, {256}}, {x}},
                  .dtypes = {DType::F16, DType::BF16},
                  .varies_truth = true});
}

void add_constant_inputs(std::vector<Row>& rows) {
  rows.push_back({.label = "RMS norm leaves a weight of ones out of its sum",
                  .right = shipping_op("rms_norm", Summation::Tree),
                  .faulty = shipping_op("rms_norm", Summation::Tree, SumFault::Unweighted),
                  .at = {{{8, 1024}, {1024}}, {{}, {1}}},
                  .dtypes = {DType::F32, DType::BF16}});
}

}  // namespace

std::vector<Row> hidden_rows() {
  std::vector<Row> rows;
  for (const auto add :
       {add_sure_labels, add_unused_input, add_unstable_formula, add_accumulated_sum,
        add_masked_outputs, add_router, add_small_row, add_constant_inputs})
    add(rows);
  const Op norm = shipping_op("layer_norm", Summation::InOrder);
  // Half of the most that such terms may be allowed, and far more than these round by.
  const auto leak = [](Values& gradient) { gradient[7] += 0x1p-8; };
  for (const Index width : {1, 2}) {
    rows.push_back({.label = "a norm over so few elements that its terms cancel",
                    .right = norm,
                    .faulty = with_spoiled_gradient(norm, 0, leak),
                    .at = {{{50, width}, {width}, {width}}},
                    .dtypes = {DType::F32}});
  }
  return rows;
}

}  // namespace gradcheck::testing::faults
