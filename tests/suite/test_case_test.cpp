#include "tests/support/kernels.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("a case is a value that can be read and printed") {
  const GradientTestCase plain("softmax", DType::BF16, {{8, 16}});
  const GradientTestCase changed = plain.with_property(GradientProperty::Linearity)
                                       .with_property(GradientProperty::Linearity)
                                       .with_config(GradientCheckConfig::relaxed())
                                       .with_seed(7)
                                       .with_attr("axis", 0);
  CHECK(plain.properties() == GradientProperty::defaults());
  CHECK(changed.operation().name() == "softmax");
  CHECK(changed.dtype() == DType::BF16);
  CHECK(changed.input_shapes() == std::vector<Shape>{{8, 16}});
  CHECK(changed.properties().size() == plain.properties().size() + 1);
  CHECK(changed.config() == GradientCheckConfig::relaxed());
  CHECK(to_string(changed) ==
        R"(GradientTestCase("softmax", DType::BF16, {{8, 16}}).with_seed(7).with_attr("axis", 0))"
        ".with_config({.budget_scale = 4}).with_property(GradientProperty::Linearity)");
  CHECK(changed.run().id == "softmax/bf16/cpu/8x16/axis=0/seed:7");
}

TEST_CASE("misuse names the op, what was expected and what was given") {
  const GradientTestCase softmax("softmax", DType::F32, {{8, 16}});
  CHECK_ERROR(GradientTestCase("softmax", DType::I32, {{8}}),
              "softmax: expected a floating-point dtype, got i32");
  CHECK_ERROR(GradientTestCase("matmul", DType::F32, {{8}}),
              "matmul: expected 2 inputs (a, b), got 1");
  CHECK_ERROR(softmax.with_attr("axis", 3).run(),
              "softmax: axis 3 is out of range for shape [8, 16]");
  CHECK_ERROR(softmax.with_attr("axes", 3),
              "softmax: unknown attribute 'axes'; did you mean 'axis'?");
  CHECK_ERROR(softmax.with_input(0, Tensor(DType::F32, {8})),
              "expected shape [8, 16] for x, got [8]");
  CHECK_ERROR(softmax.with_upstream(Tensor(DType::F32, {8})).run(),
              "for the upstream gradient of output0, got [8]");
  CHECK_ERROR(softmax.with_input_dtype(1, DType::F16).run(), "there is no input 1");
  CHECK_ERROR(GradientTestCase("tanh", DType::F32, {{1 << 20, 1 << 20}}).run(), "GiB of memory");
  CHECK_ERROR(
      GradientTestCase("tanh", DType::F16, {{}}).with_input(0, Tensor(DType::F32, {}, {1e6})).run(),
      "overflows f16");
  CHECK_ERROR(GradientTestCase("embedding", DType::F32, {{3, 2}, {1}})
                  .with_input(1, Tensor(DType::I32, {1}, {3}))
                  .run(),
              "embedding: input indices: index 3 is out of range");
}

TEST_CASE("the seed decides the inputs") {
  const auto worst = [](std::uint64_t seed) {
    return only_fault(
               GradientTestCase(spoiled(catalogue("tanh"), 0, scaled_by(2)), DType::F32, {{9}})
                   .with_seed(seed)
                   .run())
        .worst.at(0)
        .actual;
  };
  CHECK(worst(1) == worst(1));
  CHECK(worst(1) != worst(2));
}

TEST_CASE("a failure reads well") {
  const Op op = spoiled(catalogue("mul"), 1, [](Values& gradient) { gradient[2] = 0; });
  const Result result =
      GradientTestCase(op.with_name("my_mul"), DType::F32, {{}, {2, 2}})
          .with_inputs({Tensor(DType::F32, {}, {3}), Tensor(DType::F32, {2, 2}, {1, 2, 3, 4})})
          .with_upstream(Tensor(DType::F32, {2, 2}, {1, 1, -2, 1}))
          .with_config({.rtol = 0.25})
          .run();
  const std::string text = to_string(result);
  CHECK(text.starts_with("fail    my_mul f32 cpu scalar,2x2 "));
  CHECK(text.substr(text.find('\n')) == R"(
  cause in the gradient of b: wrong only at [1, 0]: zero there
  NumericalConsistency: fail
    gradient of b: 1 of 4 elements over budget
      element            b         kernel       expected   budget used
      [1, 0]             3              0             -6            4x
  passed: Finiteness, ShapeConsistency, ForwardConsistency, BufferSafety
  replay: GradientTestCase(my_mul, DType::F32, {{}, {2, 2}}).with_device(Device::cpu()))"
                                        ".with_input(0, Tensor(DType::F32, {}, {3})).with_input(1, "
                                        "Tensor(DType::F32, {2, 2}, {1, 2, 3, 4}))"
                                        ".with_upstream(Tensor(DType::F32, {2, 2}, {1, 1, -2, "
                                        "1})).with_config({.rtol = 0.25}).run()");
}

TEST_CASE("what is not run is skipped, and the matcher does not take that for a pass") {
  const Op tanh = catalogue("tanh");
  const BackwardKernel kernel = tanh.backward(DType::F32, Device::cpu());
  const GradientTestCase no_kernel(tanh.without_kernels(), DType::F32, {{4}});
  CHECK_THAT(no_kernel.run(), IsSkipped("no f32 backward kernel"));
  CHECK_THAT(no_kernel, !PassesGradcheck());
  CHECK_THAT(no_kernel, PassesGradcheck().or_skipped());
  CHECK_THAT(GradientTestCase(tanh, DType::F32, {{4}}).with_device(Device::cuda(999)).run(),
             IsSkipped());
  CHECK_THAT(GradientTestCase(tanh, DType::F32, {{4}}).with_only_properties({}).run(),
             IsSkipped("no properties"));
  CHECK_THAT(GradientTestCase(tanh.without_gradient("x"), DType::F32, {{4}}).run(),
             IsSkipped("no input gets a gradient"));
  CHECK(GradientTestCase(tanh.with_backward(DType::F32, Device::cuda(), kernel), DType::F32, {{4}})
            .run_on_each_device()
            .size() == 2);
}

TEST_CASE("the matcher's failure holds the full report") {
  const GradientTestCase wrong(spoiled(catalogue("tanh"), 0, scaled_by(2)), DType::F32, {{4}});
  const PassesGradcheck matcher = PassesGradcheck().or_skipped();
  CHECK_FALSE(matcher.match(wrong));
  CHECK_THAT(matcher.describe(), Mentions(to_string(wrong.run())));
  CHECK_THAT(GradientTestCase("tanh", DType::F32, {{4}}).with_config({.max_evaluations = 1}),
             !matcher);
}

TEST_CASE("an empty gradient passes only if the kernel runs and leaves memory alone") {
  const Result empty = GradientTestCase("tanh", DType::F32, {{0, 3}}).run();
  CHECK_THAT(empty, Passes("the gradients are empty"));
  CHECK(empty.property("NumericalConsistency").verdict == Verdict::Skipped);
  const Op careless = catalogue("tanh").with_backward(
      DType::F32, Device::cpu(), [](const BackwardCall& call) { *call.gradient<float>(0) = 0; });
  CHECK_THAT(GradientTestCase(careless, DType::F32, {{0, 3}}).run(), Fails("written outside"));
  const Op stale = spoiled(catalogue("matmul"), 0, [](Values& gradient) { gradient[1] = 1e-30; });
  CHECK_THAT(GradientTestCase(stale, DType::F32, {{2, 3}, {3, 0}}).run(), Fails("not zero"));
}

TEST_CASE("a case from a file keeps each tensor's dtype, unless it is given one") {
  const Scratch scratch;
  const std::string path = scratch.path("in.safetensors");
  NamedTensors tensors{{"a", Tensor(DType::BF16, {2}, {1, 2})}, {"b", Tensor(DType::F32, {}, {3})}};
  write_safetensors(path, tensors);
  const GradientTestCase as_saved = GradientTestCase::from_file(catalogue("mul"), path);
  CHECK(as_saved.dtype() == DType::BF16);
  CHECK_THAT(to_string(as_saved), Mentions(".with_input_dtype(1, DType::F32)"));
  CHECK_THAT(as_saved.run(), Passes());
  CHECK_THAT(to_string(GradientTestCase::from_file(catalogue("mul"), path, DType::F16)),
             !Mentions("with_input_dtype"));
  CHECK_ERROR(
      GradientTestCase::from_file(catalogue("tanh"), path),
      "it does not fit tanh(x)\n  extra a: got bf16[2]\n  extra b: got f32[]\n  missing x:");
  tensors["upstraem"] = tensors["a"];
  write_safetensors(path, tensors);
  CHECK_ERROR(GradientTestCase::from_file(catalogue("mul"), path), "extra upstraem: got bf16[2]");
}

TEST_CASE("what would be dropped without a word is an error") {
  const GradientProperty own("Finiteness", [](CheckContext&) { return PropertyResult::fail(""); });
  CHECK_ERROR(GradientTestCase("tanh", DType::F32, {{2}}).with_property(own), "another name");
  CHECK_ERROR(GradientValidator().with_attr("axiss", 0), "did you mean 'axis'?");
  CHECK_ERROR(GradientValidator().with_shapes({{2}}).with_inputs_file("a").validate_op("tanh"),
              "got both");
  CHECK_ERROR(
      GradientTestCase("layer_norm", DType::F32, {{2}, {2}, {2}}).with_attr("eps", -1.0).run(),
      "an eps of at least 0");
  CHECK(GradientTestCase("sum", DType::F32, {{2, 3}})
            .with_attr("axes", {0, 1})
            .attrs()
            .integers("axes")
            .size() == 2);
}

TEST_CASE("the validator generates cases, and gives each op its config") {
  Registry registry;
  registry.add(catalogue("softmax"));
  registry.add(
      spoiled(unary([](auto x) { return x; }, [](double) { return 1; }), 0, scaled_by(1 + 1e-12)));
  const GradientValidator plain(registry);
  CHECK(plain.generate_test_cases("softmax").size() == 4 * catalogue("softmax").examples().size());
  CHECK(plain.generate_test_cases("f").size() == 12);
  CHECK(plain.with_dtypes({DType::F16, DType::F32})
            .with_shapes({{3}})
            .with_shapes({{4}})
            .generate_test_cases("f")
            .size() == 4);
  CHECK(overall_verdict(plain.validate_all()) == Verdict::Pass);
  CHECK(plain.with_devices({Device::cpu()}).validate_all().size() == 20);

  const GradientValidator strict = plain.with_config("f", GradientCheckConfig::strict());
  CHECK(strict.config("softmax") == GradientCheckConfig());
  CHECK(overall_verdict(strict.validate_op("f")) == Verdict::Fail);
  CHECK_THAT(strict.validate(GradientTestCase(registry.op("f"), DType::F64, {{3}})), Fails());
  CHECK_ERROR(plain.with_config("softmx", {}), "did you mean 'softmax'");
}

TEST_CASE("a built-in property gives way to the user's own, unless it is a default one") {
  const auto own = [](const char* name) {
    return GradientProperty(name, [](CheckContext&) { return PropertyResult::fail("its own"); });
  };
  const GradientTestCase tanh("tanh", DType::F32, {{3}});
  const GradientProperty& built_in = GradientProperty::Linearity;
  CHECK_THAT(tanh.with_property(built_in).with_property(own("Linearity")).run(), Fails("its own"));
  CHECK_THAT(tanh.with_property(own("Linearity")).with_property(built_in).run(), Fails("its own"));
  CHECK_ERROR(tanh.with_property(own("Finiteness")), "another name");
}

TEST_CASE("a fault comes before another property's error") {
  const GradientProperty throws("Throws",
                                [](CheckContext&) -> PropertyResult { throw Error("no"); });
  const auto run = [&](const Op& op) {
    return GradientTestCase(op, DType::F32, {{8}}).with_property(throws).run();
  };
  const Result right = run(catalogue("tanh"));
  const Result wrong = run(spoiled(catalogue("tanh"), 0, scaled_by(2)));
  CHECK_THAT(right, IsError());
  CHECK_THAT(wrong, Fails("Throws: error"));
  CHECK(overall_verdict({right, wrong}) == Verdict::Fail);
}

}  // namespace
}  // namespace gradcheck::testing
