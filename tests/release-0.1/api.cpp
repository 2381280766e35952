// A program of release 0.1, which uses each public name.
#include <sstream>

#include <gradcheck/catch2.hpp>
#include <gradcheck/eigen.hpp>

using namespace gradcheck;

namespace {

template <class... Values>
bool print(const Values&... values) {
  return (!(std::ostringstream() << values).str().empty() && ...);
}

template <class... Values>
bool have_text(const Values&... values) {
  return (!to_string(values).empty() && ...);
}

std::string stored(const std::string& name) { return RELEASE_FOLDER "/" + name; }

Tensor three(double last = 3) { return {DType::F32, {3}, {1, 2, last}}; }

static_assert(std::is_base_of_v<KernelCall, ForwardCall> &&
              std::is_base_of_v<DerivativeCall, JvpCall>);
static_assert(std::is_same_v<BasicTensorView<void>, TensorView> &&
              std::is_same_v<Attrs::Map::mapped_type, AttrValue>);
static_assert(std::variant_size_v<AttrValue::Variant> >= 5 &&
              std::variant_size_v<Finding::Variant> >= 4);

TEST_CASE("dtypes and shapes") {
  CHECK((!version().empty() && kPluginInterfaceVersion >= 1));
  for (const DType dtype :
       {DType::F64, DType::F32, DType::F16, DType::BF16, DType::I64, DType::I32, DType::I16,
        DType::I8, DType::U8, DType::Bool, DType::C128, DType::C64}) {
    CHECK((parse_dtype(to_string(dtype)) == dtype && print(dtype, StoredDType(dtype))));
    CHECK(dispatch(real_dtype(dtype), [](auto zero) { return sizeof(zero); }) <= size_of(dtype));
  }
  CHECK((is_float(float_dtypes()[0]) && is_complex(complex_dtypes()[0])));
  const FloatFormat format = float_format(DType::F16);
  CHECK((format.unit_roundoff == 0x1p-11 && format.smallest_normal == 0x1p-14));
  CHECK(format.safely_below_largest() < format.largest);
  CHECK((round_to(DType::BF16, 257) == 256 && Float16(1.5) == 1.5F && BFloat16(1).bits == 0x3f80));
  CHECK(dispatch_float(DType::BF16, []<class T>(T) { return DTypeOf<T>::value; }) ==
        DTypeConstant<DType::BF16>::value);
  CHECK((StoredDType::parse("F4").bits() == 4 && !StoredDType::parse("u16").dtype()));

  const Shape shape{2, 3};
  CHECK((shape.rank() == 2 && shape.size() == 6 && shape[-1] == 3 && shape.resolve_axis(-1) == 1));
  CHECK((Shape(shape.extents()) == shape && shape.strides()[0] == 3 &&
         shape.position(shape.coordinates(4)) == 4));
  CHECK((broadcast({shape.without_axis(0), shape}) == concatenated({2}, {3}) &&
         broadcast_positions({3}, shape)[4] == 1));
  CHECK((parse_shapes(format_shapes({shape}))[0] == shape && print(shape) && have_text(shape)));
  CHECK_THROWS_AS(Shape{-1}, Error);
}

TEST_CASE("tensors, views and devices") {
  Tensor tensor = three();
  tensor.data<float>()[2] = NAN;
  CHECK((tensor.dtype() == DType::F32 && tensor.shape() == Shape{3} && tensor.size() == 3 &&
         tensor.at(1) == 2));
  CHECK((tensor.values().size() == 3 && tensor.bytes().size() == 12 &&
         tensor.non_finite_positions()[0] == 2));
  CHECK((Tensor::from_parts(three().parts()) == three().to(DType::C64) && Tensor().size() == 0));

  const TensorView view(tensor.data<float>(), DType::F32, Device::cpu(), {2}, {1});
  const ConstTensorView constant = view;
  CHECK((constant.raw() == view.data<float>() && view.is_contiguous() && view.strides()[0] == 1 &&
         view.device().is_cpu()));
  CHECK((to_host(TensorView(tensor.data<float>(), {2})).size() == view.size() &&
         print(tensor, constant)));

  const Device gpu = Device::parse("cuda:1");
  CHECK((gpu == Device::cuda(1) && gpu.is_cuda() && gpu.index() == 1 &&
         !Device::cpu().why_unavailable() && print(gpu)));
  const HardwareHarness harness({Device::cpu()});
  const DeviceTestTarget target = harness.targets()[0];
  CHECK((target.name == "cpu" && target.available && target.reason.empty() &&
         !target.description.empty()));
  const HarnessReport report =
      harness.run([](const DeviceTestTarget& each) { return each.device.is_cpu(); });
  const DeviceOutcome& outcome = report.outcomes[0];
  CHECK((report.passed() && report.verdict() == outcome.verdict && outcome.message.empty()));
  CHECK((print(report, outcome.target) && have_text(report, DeviceTestTarget("cpu"))));
  on_each_device(harness, [](const DeviceTestTarget& each) { CHECK(each.available); });
  on_each_device([](const DeviceTestTarget& each) { CHECK(each.available); });
}

template <class T>
T sum_of_functions(const T& x) {
  using namespace math;
  return abs(x) + acos(x) + acosh(1 + x) + asin(x) + asinh(x) + atan(x) + atan2(x, x) + atanh(x) +
         cbrt(x) + ceil(x) + copysign(x, x) + cos(x) + cosh(x) + erf(x) + erfc(x) + exp(x) +
         exp2(x) + expm1(x) + floor(x) + fmod(x, x) + hypot(x, x) + lgamma(x) + log(x) + log10(x) +
         log1p(x) + log2(x) + pow(x, x) + round(x) + sin(x) + sinh(x) + sqrt(x) + tan(x) + tanh(x) +
         tgamma(x) + trunc(x) + max(x, 0) + min(x, 0) + pi<T>();
}

TEST_CASE("numbers and attributes") {
  CHECK(math::abs(sum_of_functions(Real("0.25")) - sum_of_functions(0.25)) < 1e-13);
  CHECK((math::isfinite(Real(1)) && math::isinf(std::numeric_limits<Real>::infinity()) &&
         !math::isnan(Real())));
  CHECK(
      (math::arg(math::conj(std::complex(0.0, 1.0))) < 0 && Real::kBits >= 166 && print(Real(2))));
  CHECK(static_cast<double>(Eigen::Vector<Real, 2>(3, 4).norm()) == 5);

  const Random random = Random(1).stream("name").stream(2);
  CHECK(
      (random.bits(0) != random.bits(1) && random.uniform(0) < 1 && std::abs(random.sign(0)) == 1));
  CHECK((random.below(3, 0) < 3 && random.normal(0) < 6 && random.permutation(4).size() == 4));

  Attrs attrs{{"f", true}, {"i", 1}, {"n", 0.5}, {"t", "text"}, {"l", {1, 2}}};
  attrs.set("new", std::vector<Index>{1});
  attrs.replace("i", "2");
  CHECK((attrs.flag("f") && attrs.integer("i") == 2 && attrs.number("n") == 0.5 &&
         attrs.text("t") == "text"));
  CHECK((attrs.integers("l").size() == 2 && attrs.contains("new") && !attrs.empty() &&
         attrs.begin() != attrs.end()));
  CHECK((std::get<bool>(attrs.at("f").variant()) && have_text(attrs, AttrValue(1))));
}

TEST_CASE("domains") {
  const Draw draw{.shape = {2, 2},
                  .dtype = DType::F64,
                  .input_shapes = {{2, 2}},
                  .attrs = {},
                  .random = Random(0)};
  const Domain::Generator ones = [](const Draw& each) {
    return std::vector<double>(each.shape.size(), 1);
  };
  for (const Domain& domain :
       {Domain::normal(), Domain::normal(1, 2), Domain::range(0, 1), Domain::positive(),
        Domain::nonzero(), Domain::distinct(), Domain::integers(0, 3), Domain::indices(0, 1),
        Domain::mask(), Domain::mask(0.1), Domain::simplex(), Domain::symmetric(),
        Domain::positive_definite(), Domain::custom(ones)})
    CHECK(domain.generate(draw).size() == 4);
  const Domain own = Domain::custom(ones).as_free().with_bounds(0, 2).with_special_values({1});
  CHECK(
      (own.is_free() && own.has_inside(1) && own.lower() == 0 && own.upper() == 2 && !own.dtype()));
  CHECK((own.special_values().size() == 1 && own.constraint() == Constraint::None));
  own.require_valid(own.generate(draw), draw.input_shapes);
  CHECK(Domain::indices(0, 1).indexed_extent(draw.input_shapes) == 2);
  CHECK(Domain::simplex().constraint() == Constraint::Simplex);
  CHECK(Domain::symmetric().constraint() == Constraint::Symmetric);
}

// y = x^2, with each kind of kernel.
Op square() {
  const SavedShapeRule like_x = [](const std::vector<Shape>& in, const Attrs&) { return in[0]; };
  const ShapeRule rule = [](const std::vector<Shape>& in, const Attrs&) { return in; };
  const ForwardKernel forward = [](const ForwardCall& call) {
    for (Index i = 0; i < call.output(0).size(); ++i) {
      call.output<double>(0)[i] = call.input<double>(0)[i] * call.input<double>(0)[i];
      call.saved<double>("twice")[i] = 2 * call.input<double>(0)[i];
    }
    call.set_workspace(call.saved("twice").size());
  };
  const BackwardKernel backward = [](const BackwardCall& call) {
    if (call.dtype() != DType::F64 || !call.device().is_cpu() || call.stream() != Stream() ||
        call.attrs().empty() || call.input_count() != call.output_count() ||
        call.output<double>(0) == call.saved("twice").raw() ||
        call.upstream(0).shape() != call.gradient(0).shape())
      throw Error(call.is_rerun() ? "a wrong rerun" : "a wrong call");
    for (Index i = 0; i < call.workspace<Index>() && call.wants_gradient(0); ++i)
      call.gradient<double>(0)[i] = call.upstream<double>(0)[i] * call.saved<double>("twice")[i];
  };
  const JvpKernel jvp = [](const JvpCall& call) {
    for (Index i = 0;
         call.has_tangent(0) && i < std::min(call.tangent(0).size(), call.output_tangent(0).size());
         ++i)
      call.output_tangent<double>(0)[i] =
          call.tangent<double>(0)[i] * call.saved<double>("twice")[i];
  };
  const DoubleBackwardKernel second = [](const DoubleBackwardCall& call) {
    for (Index i = 0; i < std::min(call.cotangent(0).size(), call.upstream_gradient(0).size());
         ++i) {
      call.gradient<double>(0)[i] = 2 * call.cotangent<double>(0)[i] * call.upstream<double>(0)[i];
      call.upstream_gradient<double>(0)[i] =
          call.cotangent<double>(0)[i] * call.saved<double>("twice")[i];
    }
  };
  return Op("first")
      .with_name("square")
      .with_input("x", Domain::normal(), DType::F64)
      .with_domain("x", Domain::range(-2, 2))
      .with_gradient_dtype("x", DType::F64)
      .with_output("y", DType::F64)
      .with_saved("twice", like_x, DType::F64)
      .with_attr("unused", 1)
      .with_attr_choices("unused", {1, 2})
      .with_shape_rule(rule)
      .with_example({{3}}, {{"unused", 2}})
      .with_fuzz_shapes(FuzzShapes::elementwise())
      .with_reference([]<class T>(Inputs<T> in, Outputs<T> out) {
        const Array<const T>& x = in[in.size() - out.size()];
        for (Index i = 0; i < x.size(); ++i) {
          const ScalarOf<decltype(in)> value = x.shape().rank() == 1 ? x(i) : x.data()[i];
          out[0][i] = value * x.begin()[i];
          out.saved("twice")[i] = 2 * x.end()[i - x.size()];
        }
      })
      .with_serial_reference()
      .with_forward(DType::F64, Device::cpu(), forward)
      .with_forward(std::vector{DType::F64}, Device::cpu(), forward)
      .with_backward(std::vector{DType::F64}, Device::cpu(), backward)
      .with_jvp({DType::F64}, Device::cpu(), jvp)
      .with_double_backward({DType::F64}, Device::cpu(), second)
      .with_layouts({Layout::Unaligned})
      .with_upstream_layouts({Layout::Unaligned})
      .with_in_place({.input = 0, .over = InPlace::Over::Upstream, .index = 0})
      .with_determinism()
      .with_thread_safe_kernels();
}

Op zero_gradient() {
  return catalogue("tanh").without_kernels().with_name("zero").with_backward(
      DType::F32, Device::cpu(), [](const BackwardCall& call) {
        call.set_gradient(0, Tensor(DType::F32, call.input(0).shape()));
      });
}

TEST_CASE("ops") {
  const Op op = square();
  const Example& example = op.examples()[0];
  CHECK((op.name() == "square" && op.input_names()[0] == "x" &&
         op.default_attrs() != example.attrs && example.shapes.size() == 1));
  CHECK((op.is_differentiable() && !op.as_not_differentiable().is_differentiable() &&
         !op.takes_complex()));
  const DType dtype = op.dtypes()[0];
  const Device device = op.devices(dtype)[0];
  CHECK((op.forward(dtype, device) && op.backward(dtype, device) && op.jvp(dtype, device) &&
         op.double_backward(dtype, device)));
  const Promises promises = op.promises(dtype, device);
  CHECK((promises.is_deterministic && promises.layouts == promises.upstream_layouts &&
         promises.in_place.size() == 1));
  CHECK((op.with_accumulation().accumulates(0) && op.with_accumulation("x").accumulates(0)));
  CHECK(op.with_exemption("Linearity", "a reason").exemptions().size() == 1);
  CHECK((all_layouts().size() >= 4 && InPlace::Over::Output != InPlace::Over::Input && print(op)));
  CHECK(have_text(op, Layout::Transposed, Layout::Sliced, Layout::Broadcast, Arithmetic::F32,
                  Arithmetic::F16, Arithmetic::BF16));
  CHECK(GradientTestCase(op.with_arithmetic(Arithmetic::TF32), dtype, {{3}}).run().arithmetic ==
        Arithmetic::TF32);
  CHECK_THAT(GradientTestCase(op.without_gradient("x"), dtype, {{3}}),
             PassesGradcheck().or_skipped());
  CHECK(Op("pick")
            .with_input("z")
            .with_real_tensor("z")
            .with_elementwise_reference([](auto z) { return z; })
            .with_complex_reference([](auto in, auto out) { out[0][0] = in[0][in[0].index(0)]; })
            .takes_complex());

  Registry registry = Registry::builtin();
  registry.add(op);
  CHECK(registry.load_plugin(RELEASE_PLUGIN).size() == 2);
  CHECK(
      (registry.op("square").name() == "square" && registry.property("Pinned").name() == "Pinned"));
  CHECK((registry.op_names().size() > 69 && registry.property_names().size() > 16));
}

PropertyResult use_the_context(CheckContext& context) {
  const std::vector<Tensor>& inputs = context.inputs();
  const std::vector<Tensor>& upstream = context.upstream();
  const std::vector<Tensor> gradients = context.gradients();
  CHECK((context.test_case().dtype() == context.gradient_dtype(0) && context.device().is_cpu() &&
         context.has_gradient_elements()));
  CHECK((context.input_name(0) == "x" && context.output_name(0) == "y" &&
         context.domain(0).upper() == 2));
  CHECK((!context.input_is_complex(0) && !context.output_is_complex(0) &&
         context.differentiable_inputs().size() == 1));
  CHECK((context.shape_faults().empty() && !context.is_unwritten(0, 0) &&
         context.true_outputs(inputs) == context.outputs()));
  const KernelResults& results = context.results();
  CHECK((results.stray_writes.empty() && results.changed_tensors.empty()));
  const KernelOptions options{.layout = Layout::Unaligned,
                              .layout_only_of = 0,
                              .in_place = InPlace(),
                              .unwanted = {},
                              .initial_gradients = gradients,
                              .stored = {results.outputs[0], results.saved[0]}};
  CHECK((context.run(options).gradients == gradients &&
         context.run_at(inputs, upstream).gradients == gradients));
  CHECK((context.backward(upstream) == gradients &&
         context.gradients_on(Device::cpu()) == gradients));
  CHECK(context.backward_of(square(), inputs[0], upstream[0]) == gradients[0]);
  CHECK((context.true_gradient(0, {0})[0] &&
         context.passing_budget(0, 0, 1) <= context.failing_budget(0, 0, 1)));

  const std::vector<Tensor> tangents = context.draw_tangents(context.random());
  const SecondGradients second = context.double_backward(tangents);
  CHECK_FALSE(context.draw_tangents_through_ties(context.random()));
  for (const PropertyResult& part :
       {context.check_gradients(),
        context.check_gradients_at({context.draw_input(0, context.random())}),
        context.check_gradients_at(inputs, upstream, gradients),
        context.check_relative_accuracy(inputs), context.check_outputs(),
        context.check_composed_gradients(upstream, CheckContext::Followers(1)),
        context.check_tangents(tangents, context.jvp(tangents)),
        context.check_upstream_gradients(tangents, second.of_upstream),
        context.check_second_gradients(tangents, second.of_inputs)})
    CHECK(part.verdict == Verdict::Pass);

  FaultCollector collector("x", {3}, "gradient");
  collector.compare(0, 1, 2, 0.5);
  CHECK((collector.found_any() && PropertyResult::from_faults({collector.fault("wrong")}).verdict ==
                                      PropertyResult::fail("").verdict));
  CHECK(PropertyResult::inconclusive("why").verdict > PropertyResult::skipped("why").verdict);
  return PropertyResult::pass("a remark");
}

TEST_CASE("cases and properties") {
  using P = GradientProperty;
  const P::Check check = use_the_context;
  const P own("Own", [&](CheckContext& context) { return P("Inner", check).check(context); });
  const GradientTestCase test_case =
      GradientTestCase(square(), DType::F64, {{3}})
          .with_only_properties(
              {P::NumericalConsistency, P::Finiteness, P::ShapeConsistency, P::ForwardConsistency,
               P::BufferSafety, P::ZeroForConstants, P::Linearity, P::ChainRule,
               P::DeviceConsistency, P::LayoutInvariance, P::Determinism, P::Subgradient,
               P::RelativeAccuracy, P::PartialGradients, P::ForwardMode, P::SecondOrder})
          .with_property(own)
          .with_config(GradientCheckConfig::relaxed())
          .with_device(Device::cpu())
          .with_seed(1)
          .with_attr("unused", 2)
          .with_attrs({{"unused", 3}})
          .with_inputs({three(1.5)})
          .with_input(0, three(0.5).to(DType::F64))
          .with_upstream(std::vector{three()})
          .with_upstream(three())
          .with_input_dtype(0, DType::F64)
          .with_output_dtype(0, DType::F64)
          .with_gradient_dtype(0, DType::F64)
          .with_spatial_check({"x.grad", 0, {2}});
  test_case.require_valid();
  CHECK((test_case.operation().name() == "square" && test_case.input_shapes().size() == 1 &&
         test_case.seed() == 1));
  CHECK((test_case.properties().size() > P::defaults().size() &&
         test_case.spatial_checks().size() == 1));
  CHECK((test_case.config().budget_scale == 4 && test_case.device() && !test_case.attrs().empty()));
  CHECK((print(test_case, own) && !own.is_built_in() && have_text(test_case)));
  CHECK_THAT(test_case, PassesGradcheck());

  const GradientCheckConfig config{.step = 1e-3,
                                   .rtol = 1e-3,
                                   .atol = 0,
                                   .stencil = Stencil::Central4,
                                   .max_evaluations = 100,
                                   .groups = 4,
                                   .precision = Precision::Real,
                                   .budget_scale = 1,
                                   .strict_f64 = false,
                                   .probe_on_host = true,
                                   .threads = 1};
  config.require_valid();
  CHECK((GradientCheckConfig::preset("strict") == GradientCheckConfig::strict() &&
         config != GradientCheckConfig::fast()));
  CHECK((GradientCheckConfig::preset_names().size() >= 4 && print(config)));
  CHECK(have_text(config, Stencil::Automatic, Stencil::Forward, Stencil::Backward,
                  Stencil::Central2, Stencil::Central6, Stencil::Extrapolated, Precision::Automatic,
                  Precision::Double));
}

TEST_CASE("results") {
  const Result pass = GradientTestCase("tanh", DType::F32, {{3}}).run_on_each_device()[0];
  CHECK((pass.passed() && pass.id == "tanh/f32/cpu/3/seed:0" && pass.op == "tanh" &&
         pass.dtype == DType::F32 && pass.device.is_cpu()));
  CHECK((pass.shapes.size() == 1 && pass.attrs.empty() && pass.seed == 0 && pass.message.empty() &&
         !pass.fuzz));
  CHECK((pass.resolution && pass.budget_used && pass.evaluations > 0 && pass.probe_device &&
         pass.seconds > 0));
  const PropertyResult& first = pass.properties[0];
  CHECK((first.name == "NumericalConsistency" && first.resolution && first.budget_used &&
         first.message.empty()));

  const Result fail = GradientTestCase(zero_gradient(), DType::F32, {{30}}).run();
  const Fault fault = fail.property("NumericalConsistency").faults[0];
  const WrongElement& worst = fault.worst[0];
  CHECK((fault.tensor == "x" && fault.quantity == "gradient" && fault.count >= Fault::kListed &&
         !fault.description.empty()));
  CHECK((worst.coordinates.size() == 1 && worst.actual != worst.expected && worst.budget_used > 1 &&
         worst.actual_text == worst.expected_text));
  const Diagnosis diagnosis = fault.diagnosis.value();
  CHECK((diagnosis.pattern == Pattern::AllZero && !diagnosis.description.empty() &&
         !fail.replay.empty()));
  CHECK((overall_verdict({pass, fail}) == Verdict::Fail && !summary(fail).empty() &&
         !to_json({fail}).empty() && print(fail, Verdict::Error)));
  CHECK(have_text(fail, Verdict::Skipped, Verdict::Inconclusive, Pattern::Scaled,
                  Pattern::SignFlipped, Pattern::NeverWritten, Pattern::WrongFromIndex,
                  Pattern::Transposed, Pattern::IgnoresUpstream, Pattern::Overwritten,
                  Pattern::NarrowerDType));
}

TEST_CASE("the validator") {
  Registry registry;
  registry.add(square());
  registry.add(GradientProperty::Linearity);
  const GradientValidator validator = GradientValidator(registry)
                                          .with_dtypes({DType::F64})
                                          .with_devices({Device::cpu()})
                                          .with_shapes({{3}})
                                          .with_attr("unused", 2)
                                          .with_property(GradientProperty::Linearity)
                                          .with_seed(1)
                                          .with_config(GradientCheckConfig::fast())
                                          .with_config("square", GradientCheckConfig::strict());
  CHECK((validator.config("square").strict_f64 &&
         validator.validate(validator.generate_test_cases("square")[0]).passed()));
  CHECK((validator.validate_op("square").size() == 1 && validator.validate_all()[0].passed()));
  CHECK(GradientValidator()
            .with_inputs_file(stored("replay.safetensors"))
            .validate_op("tanh")[0]
            .passed());
  CHECK(GradientTestCase::from_file(catalogue("tanh"), stored("replay.safetensors"), DType::F16, {})
            .dtype() == DType::F16);
}

TEST_CASE("the fuzzer") {
  const ShapeGenerator generator = [](const FuzzDraw& draw) {
    const Shape whole =
        concatenated(draw.shape("lead", 0, 1), {draw.extent("n", 1, FuzzDraw::kAnyExtent)});
    const Index number =
        draw.flag("flag") ? draw.integer("number", 0, 3) : draw.axis("axis", whole);
    return Example{{draw.broadcast_part(draw.operation().name(), whole)},
                   {{"unused", draw.one_of("choice", {number, 1})}}};
  };
  CHECK((FuzzShapes::broadcast() && FuzzShapes::reduction() && FuzzShapes::rowwise() &&
         FuzzShapes::rowwise(3) && FuzzShapes::like_examples()));
  const GradientFuzzer fuzzer = GradientFuzzer(square().with_fuzz_shapes(generator))
                                    .with_cases(20)
                                    .with_time(std::chrono::minutes(10))
                                    .with_seed(1)
                                    .with_dtypes({DType::F64})
                                    .with_devices({Device::cpu()})
                                    .with_attr("unused", 1)
                                    .with_property(GradientProperty::Linearity)
                                    .with_config({})
                                    .with_max_elements(100)
                                    .with_output_folder("found");
  const FuzzRecord record = fuzzer.run()[0].fuzz.value();
  CHECK((record.cases == 20 && record.passed > 0 && record.failed == 0 && record.excused == 0 &&
         record.file == record.code));
  CHECK_THAT(fuzzer, SurvivesFuzzing());

  Registry registry;
  registry.load_plugin(RELEASE_PLUGIN);
  const GradientTestCase replayed =
      load_replay(stored("replay.safetensors"), registry.op("pinned_wrong"), {});
  CHECK((replayed.attrs().number("scale") == 2 && replayed.config().budget_scale == 4));
  CHECK_THAT(replayed, !PassesGradcheck());
  CHECK_THAT(load_replay(stored("replay.safetensors"), registry.op("pinned_right")),
             PassesGradcheck());
}

TEST_CASE("comparisons") {
  const Tolerance tolerance{.rtol = 0, .atol = 0.5, .equal_nan = true};
  tolerance.require_valid();
  const Comparison comparison = compare(three(4), three(), tolerance);
  CHECK((!comparison && !comparison.passed() && comparison.verdict == Verdict::Fail &&
         comparison.name.empty()));
  CHECK((comparison.size == 3 && comparison.count == 1 && comparison.worst.size() == 1 &&
         !comparison.description.empty()));
  CHECK((comparison.largest_absolute_error == 1 && comparison.largest_relative_error < 1 &&
         comparison.percentiles.at(99) == 1));

  assert_shape(three(), {3});
  assert_dtype(three(), DType::F32);
  assert_device(three(), "cpu");
  assert_device(three(), Device::cpu(), SourceLocation::of_caller());
  CHECK_THROWS_AS(assert_close(three(4), three(), tolerance), AssertionFailure);
  const AssertionFailure failure({.file = "a", .line = 1}, "b");
  CHECK((failure.location().line == 1 && failure.reason() == std::string("b") &&
         print(comparison) && have_text(comparison)));
  const TensorMatcher matcher = IsCloseTo(three(), tolerance);
  CHECK_THAT(three(), matcher && HasShape({3}) && HasDType(DType::F32) && IsOnDevice("cpu") &&
                          IsOnDevice(Device::cpu()));

  const Diff diff = Diff("pinned.safetensors", 0).with_tensor("x");
  diff.record(three());
  CHECK((diff(three()) == three() && diff.verdict() == Verdict::Pass && !diff.compare(three(4)) &&
         !diff.result()));
  const Op op =
      diff.with_gradient(Diff("pinned.npy", tolerance).with_recording()).as_op({Device::cpu()});
  CHECK_THAT(GradientTestCase(op, DType::F32, {{3}}).with_input(0, three()), PassesGradcheck());

  const SpatialCheck check{
      .tensor = "x", .offset = 1, .gold = Gold(std::vector{2.0}), .rel_tol = 0, .abs_floor = 0};
  check.require_valid({3});
  const NamedTensors tensors{{"x", three()}};
  CHECK((check.compare(tensors) && check.compare(NamedViews{{"x", tensors.at("x")}}) &&
         check.gold.values().size() == check.gold.size()));
}

TEST_CASE("files and manifests") {
  write_npy("pinned.npy", three());
  write_safetensors("pinned.safetensors", {{"x", read_npy("pinned.npy")}}, {{"key", "value"}});
  TensorFileMetadata metadata;
  CHECK(
      (read_safetensors("pinned.safetensors", metadata) == read_safetensors("pinned.safetensors") &&
       metadata.size() == 1));
  const Manifest held = Manifest::of_checkpoint("pinned.safetensors");
  CHECK((held == Manifest::of_tensors(read_safetensors("pinned.safetensors")) &&
         held.audit("pinned.safetensors").empty()));

  const Manifest manifest = Manifest::read(stored("manifest.json"));
  const Manifest::Entry weight{.name = "weight", .shape = {2, 3}, .dtype = DType::BF16};
  CHECK(manifest ==
        Manifest{weight, {"scale", {}, StoredDType::parse("f8_e8m0")}}.with_allowed_extra(
            "*.inv_freq"));
  manifest.write("pinned.json");
  CHECK((Manifest::from_json(manifest.to_json()).entries()[1] == weight &&
         manifest.allowed_extra().size() == 1));
  const std::vector<Finding> findings = Manifest{weight, {"a", {}, DType::I8}}.audit(
      Manifest{{"weight", {}, DType::F32}, {"z", {}, DType::I8}});
  CHECK(findings ==
        std::vector<Finding>{
            Missing{.name = "a", .expected_shape = {}, .expected_dtype = DType::I8},
            ShapeMismatch{.name = "weight", .expected = {2, 3}, .actual = {}},
            DtypeMismatch{.name = "weight", .expected = DType::BF16, .actual = DType::F32},
            Extra{.name = "z", .shape = {}, .dtype = DType::I8}});
  const Finding& first = findings[0];
  CHECK((first.name() == "a" && first.label() == "missing" &&
         std::holds_alternative<Missing>(first.variant()) && print(first, manifest)));
}

}  // namespace
