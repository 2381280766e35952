#include "tests/faults/attention.hpp"

#include <algorithm>
#include <numeric>

#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

constexpr Index kTile = 128;

template <class T>
struct Head {
  Head(const Shape& shape, const Attrs& attrs, std::vector<std::vector<T>> inputs)
      : tokens(shape[0]),
        width(shape[1]),
        queries(tokens - attrs.integer("padding")),
        is_causal(attrs.flag("causal")),
        scale(1 / math::sqrt(static_cast<T>(width))),
        q(std::move(inputs[0])),
        k(std::move(inputs[1])),
        v(std::move(inputs[2])) {
    for (Index i = 0; inputs.size() > 3 && i < shape.size(); ++i) k[i] += inputs[3][i % width];
  }

  Index keys_seen_by(Index query) const {
    return query >= queries ? 0 : is_causal ? query + 1 : tokens;
  }
  T dot(const std::vector<T>& a, Index row_of_a, const std::vector<T>& b, Index row_of_b) const {
    const T* const first = &a[row_of_a * width];
    return std::inner_product(first, first + width, &b[row_of_b * width], T(0));
  }
  void add_row(std::vector<T>& to, Index row, T factor, const std::vector<T>& from,
               Index from_row) const {
    for (Index c = 0; c < width; ++c) to[row * width + c] += factor * from[from_row * width + c];
  }
  T score(Index query, Index key) const { return dot(q, query, k, key) * scale; }

  /// The output and the logsumexp of each query's scores.
  std::pair<std::vector<T>, std::vector<T>> forward() const {
    std::vector<T> output(tokens * width, T(0));
    std::vector<T> logsumexp(tokens, T(-HUGE_VAL));
    for (Index i = 0; i < queries; ++i) {
      std::vector<T> weights(keys_seen_by(i));
      for (Index j = 0; j < std::ssize(weights); ++j) weights[j] = score(i, j);
      const T largest = *std::max_element(weights.begin(), weights.end());
      T total = 0;
      for (T& weight : weights) total += weight = math::exp(weight - largest);
      for (Index j = 0; j < std::ssize(weights); ++j) add_row(output, i, weights[j] / total, v, j);
      logsumexp[i] = largest + math::log(total);
    }
    return {output, logsumexp};
  }

  Index tokens;
  Index width;
  Index queries;
  bool is_causal;
  T scale;
  std::vector<T> q, k, v;
};

template <class T>
void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
  std::vector<std::vector<T>> inputs(in.size());
  for (Index i = 0; i < in.size(); ++i) inputs[i].assign(in[i].begin(), in[i].end());
  const auto [output, logsumexp] = Head<T>(in[0].shape(), attrs, std::move(inputs)).forward();
  std::ranges::copy(output, out[0].begin());
  std::ranges::copy(logsumexp, out.saved("logsumexp").begin());
}

template <class T>
Head<T> head_of(const KernelCall& call) {
  std::vector<std::vector<T>> inputs(call.input_count());
  for (int i = 0; i < call.input_count(); ++i) inputs[i] = load_as<T>(call.input(i));
  return {call.input(0).shape(), call.attrs(), std::move(inputs)};
}

template <class T>
void forward(const ForwardCall& call) {
  const auto [output, logsumexp] = head_of<T>(call).forward();
  store(output, call.output(0));
  store(logsumexp, call.saved("logsumexp"));
}

template <class T>
void backward(const BackwardCall& call, AttentionFault fault) {
  Head<T> head = head_of<T>(call);
  head.is_causal = head.is_causal || fault == AttentionFault::AlwaysCausal;
  const std::vector<T> output = load_as<T>(call.output(0));
  const std::vector<T> upstream = load_as<T>(call.upstream(0));
  const std::vector<T> logsumexp = load_as<T>(call.saved("logsumexp"));
  const Index size = std::ssize(output);
  const Index tiled_keys = (head.tokens + kTile - 1) / kTile * kTile;
  head.k.resize(tiled_keys * head.width);
  head.v.resize(head.k.size());
  std::vector<T> dq(size), dk(head.k.size()), dv(head.k.size());

  for (Index i = 0; i < head.tokens; ++i) {
    const Index seen = head.keys_seen_by(i);
    if (seen == 0 && fault != AttentionFault::KeepsMaskedRow) continue;
    const T d = head.dot(upstream, i, output, i);
    for (Index j = 0; j < tiled_keys; ++j) {
      const bool counts = j < seen || (j >= head.tokens && fault == AttentionFault::PadsWithZero);
      const T weight = std::exp((counts ? head.score(i, j) : T(-HUGE_VAL)) - logsumexp[i]);
      if (weight == 0) continue;
      const T dscore = weight * (head.dot(upstream, i, head.v, j) - d) * head.scale;
      head.add_row(dv, j, weight, upstream, i);
      head.add_row(dq, i, dscore, head.k, j);
      head.add_row(dk, j, dscore, head.q, i);
    }
  }
  dk.resize(size);
  dv.resize(size);
  store(dq, call.gradient(0));
  store(dk, call.gradient(1));
  store(dv, call.gradient(2));
  if (call.input_count() == 3) return;
  std::vector<T> dbias(head.width);
  for (Index j = 0; j < head.tokens; ++j) head.add_row(dbias, 0, 1, dk, j);
  store(dbias, call.gradient(3));
}

}  // namespace

Op flash_attention(AttentionFault fault) {
  return Op("flash_attention")
      .with_input("q")
      .with_input("k")
      .with_input("v")
      .with_attr("causal", false)
      .with_attr("padding", 0)
      .with_shape_rule(
          [](const std::vector<Shape>& in, const Attrs&) { return std::vector{in[0]}; })
      .with_saved("logsumexp",
                  [](const std::vector<Shape>& in, const Attrs&) { return Shape{in[0][0]}; })
      .with_reference([](auto in, auto out, const Attrs& attrs) { reference(in, out, attrs); })
      .with_forward(float_dtypes(), Device::cpu(), forward<float>)
      .with_forward(DType::F64, Device::cpu(), forward<double>)
      .with_backward(float_dtypes(), Device::cpu(),
                     [=](const BackwardCall& call) { backward<float>(call, fault); })
      .with_backward(DType::F64, Device::cpu(),
                     [=](const BackwardCall& call) { backward<double>(call, fault); });
}

Op flash_attention_with_key_bias() { return flash_attention().with_input("key_bias"); }

}  // namespace gradcheck::testing::faults
