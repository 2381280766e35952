#include <algorithm>
#include <set>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Values draw(const Domain& domain, DType dtype, Index size) {
  return domain.generate({{size}, dtype, {{5, 3}}, {}, Random(0)}).values();
}

TEST_CASE("domains draw what they say, after rounding") {
  for (const DType dtype : float_dtypes()) {
    CAPTURE(dtype);
    const auto [low, high] = std::ranges::minmax(draw(Domain::range(-1, 0.3), dtype, 20'000));
    CHECK((low > -1 && low < -0.99 && high < 0.3 && high > 0.29));
    CHECK(std::ranges::min(draw(Domain::positive(), dtype, 1000)) >= 0.25);
    const Values distinct = draw(Domain::distinct(), dtype, 20'001);
    CHECK(std::set(distinct.begin(), distinct.end()).size() == distinct.size());
  }
  const Values indices = draw(Domain::indices(0, -1), DType::I64, 100);
  CHECK(std::set(indices.begin(), indices.end()) == std::set<double>{0, 1, 2});
  CHECK_ERROR(draw(Domain::distinct(), DType::BF16, 100'000), "bf16 has only");
  CHECK_ERROR(Domain::range(2, 1), "expected lower < upper");
}

TEST_CASE("an op is a value") {
  const Op original = catalogue("layer_norm");
  const Op changed = original.with_name("mine").without_kernels();
  CHECK(to_string(original) == "layer_norm(x, weight, bias; eps=1e-05)");
  CHECK(original.dtypes() == float_dtypes());
  CHECK(changed.dtypes().empty());
  CHECK_ERROR(original.with_input("x"), "layer_norm: 'x' is declared twice");
  CHECK_ERROR(original.with_domain("wieght", Domain::positive()), "did you mean 'weight'");
}

TEST_CASE("the registry") {
  Registry registry = Registry::builtin();
  CHECK_ERROR(registry.op("sofmax"), "did you mean 'softmax'");
  registry.add(Op("tanh"));
  CHECK(registry.op("tanh").dtypes().empty());
  CHECK_ERROR((registry.add(Op("tanh")), 0), "already registered");
  CHECK_ERROR((registry.add(GradientProperty::Linearity), 0), "already registered");
  CHECK(registry.load_plugin(plugin_path("swiglu_ops")) ==
        std::vector<std::string>{"swiglu_right", "swiglu_wrong"});
  CHECK_ERROR(registry.load_plugin(plugin_path("other_version")), "interface version 9999");
  CHECK_ERROR(registry.load_plugin(plugin_path("gradcheck")), "no GRADCHECK_PLUGIN");
  CHECK_ERROR(registry.load_plugin(plugin_path("duplicate_op")), "'fresh' is already registered");
  CHECK_ERROR(registry.op("fresh"), "unknown op");
}

TEST_CASE("several outputs, one of integers, and bool and constant inputs") {
  const Op op = Op("f")
                    .with_input("x")
                    .with_input("mask", Domain::mask())
                    .with_input("scale")
                    .without_gradient("scale")
                    .with_output("masked")
                    .with_output("total")
                    .with_output("count", DType::I32)
                    .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
                      return std::vector<Shape>{in[0], {}, {}};
                    })
                    .with_reference([](auto in, auto out) {
                      for (Index i = 0; i < in[0].size(); ++i) {
                        if (in[1].index(i) != 0) out[0][i] = in[0][i] * in[2][0];
                        out[1][0] += in[0][i] * in[0][i];
                        out[2][0] += in[1][i];
                      }
                    });
  const auto with_second_output_times = [&](double factor) {
    return with_plain_backward(
        op, [=](const std::vector<Values>& in, const std::vector<Values>& v) {
          Values gradient(in[0].size());
          for (std::size_t i = 0; i < gradient.size(); ++i)
            gradient[i] = v[0][i] * in[1][i] * in[2][0] + factor * v[1][0] * in[0][i];
          return std::vector<Values>{gradient};
        });
  };
  for (const DType dtype : float_dtypes()) {
    const std::vector<Shape> shapes{{4, 9}, {4, 9}, {}};
    CHECK_THAT(GradientTestCase(with_second_output_times(2), dtype, shapes)
                   .with_property(GradientProperty::Linearity)
                   .with_property(GradientProperty::ChainRule)
                   .run(),
               Passes());
    CHECK_THAT(GradientTestCase(with_second_output_times(0), dtype, shapes).run(),
               Fails("gradient of x"));
  }
}

TEST_CASE("saved values come from the forward kernel, or else from the reference") {
  const Op right = catalogue("layer_norm");
  const auto run = [](const Op& op) {
    return GradientTestCase(op, DType::F32, {{3, 8}, {8}, {8}}).run();
  };
  const Op backward_only = right.without_kernels().with_backward(
      DType::F32, Device::cpu(), right.backward(DType::F32, Device::cpu()));
  CHECK_THAT(run(backward_only), Passes());
  CHECK_THAT(run(right.with_forward(DType::F32, Device::cpu(),
                                    [&](const ForwardCall& call) {
                                      right.forward(DType::F32, Device::cpu())(call);
                                      call.saved<float>("rstd")[1] *= 2;
                                    })),
             Fails());
  CHECK_THAT(run(backward_only.with_saved(
                 "extra", [](const std::vector<Shape>&, const Attrs&) { return Shape{2}; })),
             IsError("nothing computes the saved value 'extra'"));
}

TEST_CASE("a workspace passes from the forward kernel to the backward") {
  const Op op = Op("triple")
                    .with_elementwise_reference([](auto x) { return 3 * x; })
                    .with_backward(DType::F32, Device::cpu(), [](const BackwardCall& call) {
                      *call.gradient<float>(0) = *call.upstream<float>(0) * call.workspace<float>();
                    });
  const Op with_forward = op.with_forward(DType::F32, Device::cpu(), [](const ForwardCall& call) {
    *call.output<float>(0) = 3 * *call.input<float>(0);
    call.set_workspace(3.F);
  });
  CHECK_THAT(GradientTestCase(with_forward, DType::F32, {{}}).run(), Passes());
  CHECK_THAT(GradientTestCase(op, DType::F32, {{}}).run(), IsError("no workspace"));
}

TEST_CASE("what an op's code does wrong becomes the verdict error") {
  const Op tanh = catalogue("tanh");
  const auto run = [](const Op& op) { return GradientTestCase(op, DType::F32, {{40}}).run(); };
  const auto with_kernel = [&](const BackwardKernel& kernel) {
    return tanh.with_backward(DType::F32, Device::cpu(), kernel);
  };
  CHECK_THAT(run(with_kernel([](const BackwardCall& call) { call.input<double>(0); })),
             IsError("holds f32, but was read as f64"));
  CHECK_THAT(run(with_kernel([](const BackwardCall& call) { call.input(1); })),
             IsError("there is no input 1"));
  CHECK_THAT(run(with_kernel([](const BackwardCall&) { throw 3; })),
             IsError("not a std::exception"));
  CHECK_THAT(run(tanh.with_reference([](auto in, auto out) { out[0][0] = in[0][40]; })),
             IsError("element 40 is out of range"));
  CHECK_THAT(run(with_slope(Op("bare"), [](double) { return 1; })),
             IsError("neither a reference nor a forward"));
}

TEST_CASE("a kernel that changes its inputs does not change the truth") {
  const Op op =
      catalogue("tanh").with_backward(DType::F32, Device::cpu(), [](const BackwardCall& call) {
        *const_cast<float*>(call.input<float>(0)) = 0;
        *call.gradient<float>(0) = *call.upstream<float>(0);
      });
  CHECK_THAT(
      GradientTestCase(op, DType::F32, {{}}).with_input(0, Tensor(DType::F32, {}, {1})).run(),
      Fails());
}

}  // namespace
}  // namespace gradcheck::testing
