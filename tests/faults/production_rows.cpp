// Sizes and data like a language model's: heavy tails, outliers, long sums and ties.
#include <algorithm>
#include <array>

#include "tests/faults/attention.hpp"
#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/variants.hpp"

namespace gradcheck::testing::faults {
namespace {

/// Collects the rows of one size.
struct Table {
  /// `full` at production size, and `reduced` in the tests.
  Index extent(Index full, Index reduced) const { return is_large ? full : reduced; }

  void add(Row row) {
    row.varies_truth = true;
    row.is_large = is_large;
    rows.push_back(std::move(row));
  }

  bool is_large;
  std::vector<Row>& rows;
};

std::vector<DType> narrow_dtypes() { return {DType::F32, DType::F16, DType::BF16}; }

Spoil last_zeroed(Index count) {
  return [=](Values& values) { std::fill(values.end() - count, values.end(), 0); };
}

void add_cross_entropy(Table& table) {
  const Index tokens = table.extent(512, 16), classes = table.extent(32'000, 2'000);
  const Op right = cross_entropy().with_domain("logits", Domain::normal(0, 2));
  const Point at{{{tokens, classes}, {tokens}}};
  const auto softmax_term_times = [&](double factor) {
    return with_plain_backward(right, [=](const Tensors& in, const Tensors& upstream) {
      Values probabilities = row_softmax_of(in[0], tokens);
      scaled_by(factor)(probabilities);
      const Values each(tokens, upstream[0][0] / static_cast<double>(tokens));
      return Tensors{cross_entropy_gradient(probabilities, in[1], each)};
    });
  };
  const auto tail_zeroed = [=, count = table.extent(256, 16)](Values& gradient) {
    for (Index row = 1; row <= tokens; ++row)
      std::fill_n(gradient.begin() + row * classes - count, count, 0);
  };
  const auto add = [&](const std::string& fault, const Op& faulty, bool repeats_right) {
    table.add({.label = "mean cross-entropy with " + fault,
               .right = right,
               .faulty = faulty,
               .at = at,
               .dtypes = {DType::BF16},
               .repeats_right = repeats_right});
  };
  add("the softmax term zeroed", softmax_term_times(0), false);
  add("the softmax term scaled by 1.1", softmax_term_times(1.1), true);
  add("the last 0.8% of its columns zeroed", with_spoiled_gradient(right, 0, tail_zeroed), true);
  // A given upstream gradient is not scaled up.
  table.add({.label = "mean cross-entropy, most of whose gradient underflows",
             .right = right,
             .at = {at.shapes, {}, {1}},
             .dtypes = {DType::F16}});
}

void add_matmul(Table& table) {
  const Index tokens = table.extent(1024, 64), width = table.extent(512, 32);
  const Op right = catalogue("matmul").with_domain(
      "a", matrix_of([](double x, Index, Index c) { return c % 128 == 5 ? 1000 * x : x; }));
  const auto add = [&](const std::string& fault, const Op& faulty, bool repeats_right) {
    table.add({.label = "matmul with channels 1,000 times larger: the weight gradient " + fault,
               .right = right,
               .faulty = faulty,
               .at = {{{tokens, width}, {width, width}}},
               .dtypes = {DType::F32, DType::BF16},
               .repeats_right = repeats_right});
  };
  add("sums 16 rows too few", with_spoiled_upstream(right, 1, last_zeroed(16 * width)), false);
  add("lacks its last 16 rows", with_spoiled_gradient(right, 1, last_zeroed(16 * width)), true);
}

void add_layer_norm(Table& table) {
  const Index tokens = table.extent(1024, 32), width = table.extent(1024, 256);
  const auto add = [&](const std::string& data, const Domain& domain) {
    const Op right = catalogue("layer_norm").with_domain("x", domain);
    table.add({.label = "layer norm with " + data + ": the last row zeroed",
               .right = right,
               .faulty = with_spoiled_gradient(right, 0, last_zeroed(width)),
               .at = {{{tokens, width}, {width}, {width}}},
               .dtypes = narrow_dtypes()});
  };
  add("a few rows 1,000 times larger",
      matrix_of([](double x, Index row, Index) { return row % 256 == 0 ? 1000 * x : x; }));
  add("a mean of 1,000", Domain::normal(1000));
}

void add_long_sums(Table& table) {
  const Index width = table.extent(512, 8), million = table.extent(1'000'000, 50'000);
  table.add({.label = "a bias gradient summed in bf16, from terms with a mean of 0",
             .right = bias_summed_in(DType::F32),
             .faulty = bias_summed_in(DType::BF16),
             .at = {{{1600, width}, {width}}},
             .dtypes = {DType::BF16}});
  table.add({.label = "a bias gradient summed in order in f32",
             .right = bias_summed_in(DType::F32),
             .at = {{{million, 2}, {2}}},
             .dtypes = {DType::F32}});

  const Op mean = with_output_shape("mean", {}).with_reference([](auto in, auto out) {
    for (const auto& x : in[0]) out[0][0] += x;
    out[0][0] /= in[0].size();
  });
  const auto mean_backward = [](const Values& x, const Values& g) {
    return Values(x.size(), g[0] / static_cast<double>(x.size()));
  };
  for (const Op& op : {with_gradient(mean, mean_backward), logsumexp()}) {
    table.add({.label = op.name() + " of many values",
               .right = op,
               .at = {{{million}}},
               .dtypes = {DType::F64}});
  }
}

void add_attention(Table& table) {
  const Shape head{table.extent(1024, 48), table.extent(64, 8)};
  const Point at{.shapes = {head, head, head}, .attrs = {{"causal", true}}};
  const Op right = flash_attention();
  table.add({.label = "causal attention with the last key's gradient zeroed",
             .right = right,
             .faulty = with_spoiled_gradient(right, 1, last_zeroed(head[1])),
             .at = at,
             .dtypes = {DType::BF16}});

  for (const int factor : {10, 30}) {
    const std::string larger = " with logits " + std::to_string(factor) + " times larger";
    table.add({.label = "softmax" + larger,
               .right = catalogue("softmax").with_domain("x", Domain::normal(0, factor)),
               .at = {{{table.extent(1024, 16), table.extent(1024, 256)}}},
               .dtypes = narrow_dtypes()});
    table.add({.label = "attention" + larger,
               .right = right.with_domain("q", Domain::normal(0, factor)),
               .at = at,
               .dtypes = narrow_dtypes()});
  }

  // The first key's score is log(tokens) + 5, which is about 98% of the last query's weight.
  const double query = std::sqrt(static_cast<double>(head[1]));
  const double sink = std::log(static_cast<double>(head[0])) + 5;
  const auto queries = [=](double x, Index, Index c) { return c == 0 ? query : x; };
  const auto keys = [=](double x, Index row, Index c) { return row == 0 && c == 0 ? sink : x; };
  table.add({.label = "attention where one key takes most of the weight",
             .right = right.with_domain("q", matrix_of(queries)).with_domain("k", matrix_of(keys)),
             .at = at,
             .dtypes = narrow_dtypes()});
}

void add_swap(Table& table) {
  const auto swap = [](Values& gradient) { std::swap(gradient.end()[-1], gradient.end()[-2]); };
  table.add({.label = "tanh with its last two gradient elements swapped",
             .right = catalogue("tanh"),
             .faulty = with_spoiled_gradient(catalogue("tanh"), 0, swap),
             .at = {{{table.extent(1024, 32), table.extent(1024, 256)}}}});
}

/// The position of the first largest element of a 2 x 2 window, in planes `width` wide.
template <class Elements>
Index winner_of(const Elements& x, Index window, Index width) {
  const Index corner = window / (width / 2) * 2 * width + window % (width / 2) * 2;
  const std::array positions{corner, corner + 1, corner + width, corner + width + 1};
  return *std::ranges::max_element(positions, [&](Index a, Index b) { return x[a] < x[b]; });
}

void add_max_pooling(Table& table) {
  const Index channels = table.extent(256, 8), width = table.extent(64, 32);
  const Domain rectified = matrix_of([](double x, Index, Index) { return std::max(x, 0.0); });
  const Op op = with_output_shape("max_pool", {channels, width / 2, width / 2}, rectified)
                    .with_reference([=](auto in, auto out) {
                      for (Index i = 0; i < out[0].size(); ++i)
                        out[0][i] = in[0][winner_of(in[0], i, width)];
                    });
  const auto backward = [=](const Values& x, const Values& g) {
    Values dx(x.size());
    for (Index i = 0; i < std::ssize(g); ++i) dx[winner_of(x, i, width)] = g[i];
    return dx;
  };
  table.add({.label = "max pooling after ReLU, full of zeros and ties",
             .right = with_gradient(op, backward),
             .at = {{{channels, width, width}}},
             .dtypes = {DType::BF16}});
}

}  // namespace

std::vector<Row> production_rows() {
  std::vector<Row> rows;
  const Op exp = unary([](auto x) { return math::exp(x); }, [](double x) { return std::exp(x); });
  for (const char* x : {"0", "1e-7", "0.02"}) {
    rows.push_back({.label = std::string("exp with a zeroed gradient at ") + x,
                    .right = exp,
                    .faulty = with_spoiled_gradient(exp, 0, scaled_by(0)),
                    .at = {{{1}}, {{std::stod(x)}}}});
  }
  for (const bool is_large : {false, true}) {
    Table table{is_large, rows};
    for (const auto add : {add_cross_entropy, add_matmul, add_layer_norm, add_long_sums,
                           add_attention, add_swap, add_max_pooling}) {
      add(table);
    }
  }
  return rows;
}

}  // namespace gradcheck::testing::faults
