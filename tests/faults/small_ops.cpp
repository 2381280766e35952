#include "tests/faults/small_ops.hpp"

#include <algorithm>

#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {

Op with_output_shape(const std::string& name, const Shape& output, const Domain& domain) {
  return Op(name)
      .with_input("x", domain)
      .with_shape_rule(
          [=](const std::vector<Shape>&, const Attrs&) { return std::vector{output}; });
}

Op with_gradient(const Op& op,
                 const std::function<Values(const Values&, const Values&)>& backward) {
  return with_plain_backward(op, [=](const Tensors& in, const Tensors& upstream) {
    return Tensors{backward(in[0], upstream[0])};
  });
}

Op times(double factor) {
  return unary([=](auto x) { return factor * x; }, [=](double) { return factor; });
}

Op logsumexp() {
  const Op op = with_output_shape("logsumexp", {}).with_reference([](auto in, auto out) {
    const auto largest = *std::max_element(in[0].begin(), in[0].end());
    for (const auto& x : in[0]) out[0][0] += math::exp(x - largest);
    out[0][0] = largest + math::log(out[0][0]);
  });
  return with_gradient(op, [](const Values& x, const Values& g) {
    Values dx = softmax_of(x);
    scaled_by(g[0])(dx);
    return dx;
  });
}

Op maximum() {
  const Op op = with_output_shape("max", {}).with_reference(
      [](auto in, auto out) { out[0][0] = *std::max_element(in[0].begin(), in[0].end()); });
  return with_gradient(op, [](const Values& x, const Values& g) {
    Values dx(x.size());
    dx[std::ranges::max_element(x) - x.begin()] = g[0];
    return dx;
  });
}

Op cross_entropy() {
  return catalogue("cross_entropy").with_domain("labels", Domain::indices(0, -1));
}

Op bias_summed_in(DType sum_dtype) {
  const auto backward = [=](const BackwardCall& call) {
    const DType dtype = call.dtype() == DType::F64 ? DType::F64 : sum_dtype;
    const Values g = load(call.upstream(0));
    Values dbias(call.input(1).size());
    for (std::size_t i = 0; i < g.size(); ++i) {
      double& sum = dbias[i % dbias.size()];
      sum = round_to(dtype, sum + g[i]);
    }
    store(g, call.gradient(0));
    store(dbias, call.gradient(1));
  };
  return catalogue("add").without_kernels().with_backward(float_dtypes(), Device::cpu(), backward);
}

Values softmax_of(Values logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (double& value : logits) total += value = std::exp(value - largest);
  for (double& value : logits) value /= total;
  return logits;
}

Values row_softmax_of(const Values& logits, Index rows) {
  const Index classes = std::ssize(logits) / rows;
  Values probabilities(logits.size());
  for (Index row = 0; row < rows; ++row) {
    const auto first = logits.begin() + row * classes;
    std::ranges::copy(softmax_of({first, first + classes}), &probabilities[row * classes]);
  }
  return probabilities;
}

Values cross_entropy_gradient(const Values& probabilities, const Values& labels,
                              const Values& upstream) {
  const std::size_t classes = probabilities.size() / labels.size();
  Values dx(probabilities.size());
  for (std::size_t i = 0; i < dx.size(); ++i) {
    const std::size_t row = i / classes;
    const bool is_label = i % classes == static_cast<std::size_t>(labels[row]);
    dx[i] = (probabilities[i] - (is_label ? 1 : 0)) * upstream[row];
  }
  return dx;
}

}  // namespace gradcheck::testing::faults
