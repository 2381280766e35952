// Right kernels that other checkers fail.
#include <algorithm>
#include <atomic>
#include <memory>

#include "tests/faults/attention.hpp"
#include "tests/faults/row.hpp"
#include "tests/faults/small_ops.hpp"
#include "tests/faults/variants.hpp"
#include "tests/faults/views.hpp"

namespace gradcheck::testing::faults {
namespace {

/// Gives another generator at each call.
std::function<Random()> fresh_randomness() {
  return [calls = std::make_shared<std::atomic<std::uint64_t>>(0)] { return Random((*calls)++); };
}

/// An elementwise op that has only its own dtype's kernels to be differenced.
Op kernels_alone(const Op& op, DType dtype, const std::function<double(double)>& function) {
  return without_reference(only_in(op, dtype))
      .with_forward(dtype, Device::cpu(), [=](const ForwardCall& call) {
        Values values = load(call.input(0));
        std::ranges::transform(values, values.begin(), function);
        store(values, call.output(0));
      });
}

Op dropout(const std::function<Random()>& randomness) {
  const auto masked = [](Values values, const Random& mask) {
    for (Index i = 0; i < std::ssize(values); ++i) values[i] *= mask.uniform(i) < 0.5 ? 0 : 2;
    return values;
  };
  return Op("dropout")
      .with_input("x")
      .with_forward(float_dtypes(), Device::cpu(),
                    [=](const ForwardCall& call) {
                      const Random mask = randomness();
                      store(masked(load(call.input(0)), mask), call.output(0));
                      call.set_workspace(mask);
                    })
      .with_backward(float_dtypes(), Device::cpu(), [=](const BackwardCall& call) {
        store(masked(load(call.upstream(0)), call.workspace<Random>()), call.gradient(0));
      });
}

/// Adds each value to its bin in another order at each call, as atomics do: in f32, or f64 for f64.
std::function<void(const ConstTensorView&, const ConstTensorView&, const TensorView&)>
atomic_scatter() {
  return [randomness = fresh_randomness()](const ConstTensorView& source,
                                           const ConstTensorView& indices, const TensorView& bins) {
    const DType dtype = bins.dtype() == DType::F64 ? DType::F64 : DType::F32;
    const Values values = load(source), bin_of = load(indices);
    Values sums(bins.size());
    for (const Index i : randomness().permutation(source.size())) {
      double& sum = sums[static_cast<Index>(bin_of[i])];
      sum = round_to(dtype, sum + values[i]);
    }
    store(sums, bins);
  };
}

Op embedding_through_atomics() {
  return catalogue("embedding")
      .without_kernels()
      .with_backward(float_dtypes(), Device::cpu(),
                     [scatter = atomic_scatter()](const BackwardCall& call) {
                       scatter(call.upstream(0), call.input(1), call.gradient(0));
                     });
}

Op scatter_add_through_atomics() {
  const Op op = with_output_shape("scatter_add", {4})
                    .with_input("indices", Domain::integers(0, 3))
                    .with_forward(float_dtypes(), Device::cpu(),
                                  [scatter = atomic_scatter()](const ForwardCall& call) {
                                    scatter(call.input(0), call.input(1), call.output(0));
                                  });
  return with_plain_backward(op, [](const Tensors& in, const Tensors& upstream) {
    Values dx = in[1];
    for (double& value : dx) value = upstream[0][static_cast<Index>(value)];
    return Tensors{dx};
  });
}

/// Of a 2 x 2 matrix. It reads the lower triangle only, and gives a symmetric gradient.
Op cholesky() {
  const Op op = with_output_shape("cholesky", {2, 2}, Domain::positive_definite())
                    .with_reference([](auto in, auto out) {
                      out[0][0] = math::sqrt(in[0][0]);
                      out[0][2] = in[0][2] / out[0][0];
                      out[0][3] = math::sqrt(in[0][3] - out[0][2] * out[0][2]);
                    });
  return with_gradient(op, [](const Values& a, const Values& g) {
    const double first = std::sqrt(a[0]), below = a[2] / first;
    const double last = std::sqrt(a[3] - below * below);
    const double of_below = (g[2] - g[3] * below / last) / first;
    return Values{(g[0] - of_below * below) / (2 * first), of_below / 2, of_below / 2,
                  g[3] / (2 * last)};
  });
}

/// With concentrations 2 and 3. Like a library's, it refuses a point off the simplex.
Op dirichlet_log_density() {
  const Op op =
      with_output_shape("dirichlet", {}, Domain::simplex()).with_reference([](auto in, auto out) {
        if (math::abs(in[0][0] + in[0][1] - 1) > 1e-6)
          throw Error("the point is not on the simplex");
        out[0][0] = math::log(12 * in[0][0] * in[0][1] * in[0][1]);
      });
  return with_gradient(
      op, [](const Values& x, const Values& g) { return Values{g[0] / x[0], 2 * g[0] / x[1]}; });
}

/// Of the whole input, with no reference.
Op rms_norm_in_f32() {
  using Floats = std::vector<float>;
  const auto mean_product = [](const Floats& a, const Floats& b) {
    float sum = 0;
    for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
    return sum / static_cast<float>(a.size());
  };
  const auto forward = [=](const ForwardCall& call) {
    Floats x = load_as<float>(call.input(0));
    const float rstd = 1 / std::sqrt(mean_product(x, x) + 1e-6F);
    for (float& value : x) value *= rstd;
    store(x, call.output(0));
  };
  const auto backward = [=](const BackwardCall& call) {
    const Floats x = load_as<float>(call.input(0));
    Floats g = load_as<float>(call.upstream(0));
    const float rstd = 1 / std::sqrt(mean_product(x, x) + 1e-6F);
    const float along_x = mean_product(g, x) * rstd * rstd;
    for (std::size_t i = 0; i < g.size(); ++i) g[i] = rstd * (g[i] - x[i] * along_x);
    store(g, call.gradient(0));
  };
  return Op("rms_norm")
      .with_input("x")
      .with_forward(float_dtypes(), Device::cpu(), forward)
      .with_backward(float_dtypes(), Device::cpu(), backward);
}

std::vector<Row> step_rows() {
  const Op sine = unary([](auto x) { return math::sin(x); }, [](double x) { return std::cos(x); });
  const auto alone = [](const std::string& label, const Op& op, DType dtype, double x,
                        const std::function<double(double)>& function) {
    return Row{.label = label + ", with no reference",
               .right = kernels_alone(op, dtype, function),
               .at = {{{1}}, {{x}}},
               .dtypes = {dtype}};
  };
  return {{.label = "0.3 x at 0.7", .right = times(0.3), .at = {{{1}}, {{0.7}}}},
          {.label = "sin at 1", .right = sine, .at = {{{1}}, {{1}}}},
          {.label = "2 x at 1e12",
           .right = times(2),
           .at = {{{1}}, {{1e12}}},
           .dtypes = {DType::F64, DType::F32, DType::BF16}},
          alone("0.3 x at 0.7", times(0.3), DType::F32, 0.7, [](double x) { return 0.3 * x; }),
          alone("sin at 1", sine, DType::F16, 1, [](double x) { return std::sin(x); }),
          alone("2 x at 1e12", times(2), DType::F32, 1e12, [](double x) { return 2 * x; }),
          {.label = "tanh of normal values", .right = catalogue("tanh"), .at = {{{1024}}}}};
}

}  // namespace

std::vector<Row> misleading_rows() {
  std::vector<Row> rows{{.label = "max pooling gives one of two ties the whole gradient",
                         .right = maximum(),
                         .at = {{{2}}, {{1}}, {1}},
                         .gives = {.right = {1, 0}}},
                        {.label = "dropout with a new mask at each call",
                         .right = dropout(fresh_randomness()),
                         .at = {{{64}}},
                         .right_verdict = Verdict::Inconclusive},
                        {.label = "dropout with a fixed seed",
                         .right = dropout([] { return Random(0); }),
                         .at = {{{64}}}},
                        {.label = "a backward pass that scatters through atomics",
                         .right = embedding_through_atomics(),
                         .at = {{{4, 1}, {1000}}},
                         .property = GradientProperty::Determinism},
                        {.label = "a forward pass that scatters through atomics, with no reference",
                         .right = scatter_add_through_atomics(),
                         .at = {{{200}, {200}}}},
                        {.label = "Cholesky, where only symmetric directions count",
                         .right = cholesky(),
                         .at = {{{2, 2}}, {{2, 1, 1, 2}}}},
                        {.label = "a Dirichlet log density, where no coordinate can move alone",
                         .right = dirichlet_log_density(),
                         .at = {{{2}}, {{0.5}}}},
                        {.label = "RMS norm whose f64 forward computes in f32",
                         .right = rms_norm_in_f32(),
                         .at = {{{64}}},
                         .dtypes = {DType::F32, DType::F16, DType::BF16}},
                        {.label = "RMS norm that computes in f32, and says so",
                         .right = rms_norm_in_f32().with_arithmetic(Arithmetic::F32),
                         .at = {{{64}}},
                         .dtypes = {DType::F64}},
                        {.label = "layer norm over one element, whose gradient cancels",
                         .right = catalogue("layer_norm"),
                         .at = {{{8, 1}, {1}, {1}}}},
                        {.label = "attention's key bias, whose gradient cancels",
                         .right = flash_attention_with_key_bias(),
                         .at = {{{12, 8}, {12, 8}, {12, 8}, {8}}}}};
  std::ranges::move(step_rows(), std::back_inserter(rows));
  for (const bool is_large : {false, true}) {
    rows.push_back({.label = "ReLU of normal values, some within a step of 0",
                    .right = catalogue("relu"),
                    .at = {{{is_large ? 1'000'000 : 50'000}}},
                    .is_large = is_large});
    rows.push_back({.label = "softmax over channels, whose Jacobian fits in no memory",
                    .right = catalogue("softmax"),
                    .at = {.shapes = {is_large ? Shape{2, 256, 80, 80} : Shape{2, 256, 10, 10}},
                           .attrs = {{"axis", 1}}},
                    .dtypes = {DType::F32},
                    .is_large = is_large});
  }
  return rows;
}

}  // namespace gradcheck::testing::faults
