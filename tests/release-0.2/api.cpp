// A program of release 0.2, which uses each public name that 0.1 did not have.
#include <gradcheck/catch2.hpp>
#include <gradcheck/eigen.hpp>

using namespace gradcheck;

namespace {

Op pinned(const std::string& name) {
  Registry registry = Registry::builtin();
  registry.load_plugin(RELEASE_PLUGIN);
  return registry.op(name);
}

TEST_CASE("8-bit floats") {
  CHECK(float8_dtypes() == std::vector{DType::F8E4M3, DType::F8E5M2});
  CHECK(parse_dtype("f8_e5m2") == DType::F8E5M2);
  CHECK(dispatch_any_float(DType::F8E5M2, [](auto zero) { return sizeof(zero); }) == 1);
  CHECK(static_cast<float>(Float8E4M3::saturated(1e9)) == 448);
  CHECK(static_cast<float>(Float8E5M2::saturated(1e9)) == 57344);
  CHECK(Float8E4M3(1.0).bits == 0x38);
  CHECK(Float8E5M2(1.0).bits == 0x3c);
}

TEST_CASE("declarations") {
  const Op softmax = catalogue("softmax").without_examples().with_fixed_attr("axis", -1);
  CHECK(softmax.examples().empty());
  const std::optional<KnownLoss> loss =
      softmax.with_known_loss(DType::F32, 100, "why").known_loss(DType::F32);
  CHECK((loss && loss->factor == 100 && loss->reason == "why" && !to_string(*loss).empty()));

  for (const Arithmetic arithmetic : {Arithmetic::FP8, Arithmetic::MXFP8, Arithmetic::MXFP4,
                                      Arithmetic::NVFP4, Arithmetic::Int8}) {
    for (const Quantised quantised : {Quantised::Operands, Quantised::Intermediates}) {
      CHECK_NOTHROW(softmax.with_arithmetic(arithmetic, quantised).with_stochastic_rounding());
      CHECK_FALSE((to_string(arithmetic) + to_string(quantised)).empty());
    }
  }
}

TEST_CASE("a surrogate") {
  const Op rounding =
      Op("rounding")
          .with_elementwise_reference([](auto x) { return math::floor(x); })
          .with_surrogate([](auto in, auto out, const Attrs&, auto held) {
            for (Index i = 0; i < in[0].size(); ++i) out[0][i] = in[0][i] - held[0][i];
          })
          .with_backward(DType::F32, Device::cpu(), [](const BackwardCall& call) {
            static_assert(std::is_same_v<decltype(call.seed()), std::uint64_t>);
            std::copy_n(call.upstream<float>(0), call.input(0).size(), call.gradient<float>(0));
          });
  CHECK_THAT(GradientTestCase(rounding, DType::F32, {{9}}), PassesGradcheck());
  CHECK_THAT(GradientTestCase("fake_quantize", DType::F32, {{9}, {1}}), PassesGradcheck());
}

TEST_CASE("results") {
  const Result quantised = GradientTestCase("quantized_linear", DType::BF16, {{8, 32}, {16, 32}})
                               .with_device(Device::cpu())
                               .run();
  CHECK(quantised.coarse_resolution > quantised.resolution);
  CHECK(quantised.property("NumericalConsistency").coarse_resolution);

  const Result coarse = GradientTestCase(pinned("pinned_right"), DType::F32, {{40}})
                            .with_config({.time_limit = 60, .max_resolution = 1e-9})
                            .run();
  CHECK(coarse.property("NumericalConsistency").reason == "max_resolution");
  CHECK(coarse.known_loss);

  const Result wrong = GradientTestCase(pinned("pinned_wrong"), DType::F32, {{40}}).run();
  CHECK(wrong.property("NumericalConsistency").faults.at(0).worst.at(0).input > 1);
  CHECK(graver(coarse.verdict, wrong.verdict) == Verdict::Fail);
  CHECK(is_less_grave(coarse.verdict, wrong.verdict));
}

TEST_CASE("patterns") {
  const std::map<Pattern, std::string> names{{Pattern::Region, "region"},
                                             {Pattern::Periodic, "periodic"},
                                             {Pattern::InputRange, "input_range"},
                                             {Pattern::Isolated, "isolated"},
                                             {Pattern::Offset, "offset"},
                                             {Pattern::SliceFactor, "slice_factor"},
                                             {Pattern::WrongFactor, "wrong_factor"},
                                             {Pattern::FunctionOfInput, "function_of_input"},
                                             {Pattern::RowSum, "row_sum"},
                                             {Pattern::Misplaced, "misplaced"},
                                             {Pattern::DroppedTerms, "dropped_terms"},
                                             {Pattern::DoubledTerms, "doubled_terms"},
                                             {Pattern::MisreadUpstream, "misread_upstream"},
                                             {Pattern::Nonlinear, "nonlinear"},
                                             {Pattern::Race, "race"},
                                             {Pattern::LostPrecision, "lost_precision"},
                                             {Pattern::NotRounding, "not_rounding"}};
  for (const auto& [pattern, name] : names) CHECK(to_string(pattern) == name);
}

TEST_CASE("a property's context") {
  const GradientProperty property("Pinned", [](CheckContext& context) {
    CHECK(context.has_finite_results());
    CHECK((context.stray_writes().empty() && context.changed_tensors().empty()));
    CHECK(context.compare_outputs(context.outputs(), context.outputs(), "differ").verdict ==
          Verdict::Pass);
    const std::vector zeros{Tensor(DType::F32, {2}, {0, 0})};
    CHECK(context.compare_modes(zeros, zeros).verdict == Verdict::Pass);
    return context.compare_gradients(zeros, context.gradients(), {0}, "differ");
  });
  CHECK(GradientTestCase("tanh", DType::F32, {{2}}).with_property(property).run().verdict ==
        Verdict::Fail);
}

TEST_CASE("Jacobians") {
  const ResidualFunction square = [](const double* const* x, double* y, double** jacobians) {
    *y = **x * **x;
    if (jacobians != nullptr) **jacobians = 2 * **x;
    return true;
  };
  const Manifold line{
      .tangent_size = 1,
      .plus = [](const double* x, const double* delta, double* moved) { *moved = *x + *delta; },
      .plus_jacobian = [](const double*, double* jacobian) { *jacobian = 1; },
      .has_tangent_columns = false};
  CHECK_THAT(jacobian_case("square", square, 1, {ParameterBlock{.values = {3}, .manifold = line}}),
             PassesGradcheck());

  const auto doubled = [](const Eigen::Vector2d& x) { return Eigen::Vector2d(2 * x); };
  CHECK_THAT(jacobian_case(doubled, Eigen::Matrix2d::Identity(), Eigen::Vector2d(1, 2)),
             !PassesGradcheck());
}

TEST_CASE("fuzzing, and its stored file") {
  CHECK_THAT(GradientFuzzer(pinned("pinned_right"))
                 .with_dtypes({DType::F32})
                 .with_cases(20)
                 .with_magnitude(100),
             SurvivesFuzzing());
  const GradientTestCase stored =
      load_replay(RELEASE_FOLDER "/replay.safetensors", pinned("pinned_wrong"));
  CHECK(stored.dtype() == DType::F8E4M3);
  CHECK(stored.config().max_resolution == 0.9);
  CHECK(stored.run().verdict == Verdict::Fail);
}

}  // namespace
