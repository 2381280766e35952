#include <algorithm>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/runner/fuzz/drawing.hpp>

#include "tests/faults/triggered.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Op triggered(const std::string& name, bool is_faulty) {
  const std::vector<Op> ops = faults::triggered_ops(is_faulty);
  return *std::ranges::find(ops, name, &Op::name);
}

GradientFuzzer quick(const Op& op) {
  return GradientFuzzer(op)
      .with_devices({Device::cpu()})
      .with_dtypes({DType::F32})
      .with_cases(150)
      .with_max_elements(300);
}

std::vector<detail::Trial> draws_of(const Op& op, Index count,
                                    const detail::DrawSettings& settings = {}) {
  const detail::CaseDrawer drawer(op, DType::F32, Device::cpu(), settings);
  std::vector<detail::Trial> trials(count);
  for (Index i = 0; i < count; ++i) trials[i] = drawer.draw(i).trial;
  return trials;
}

TEST_CASE("the fuzzer finds a fault that needs a trigger, shrinks it, and passes the right twin") {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"gather_assigns", "1x1,2"}, {"power_divides_by_x", "scalar"},
      {"every_tie_gets_all", "2"}, {"empty_slice", "1"},
      {"singular_det", "1x1"},     {"stride_zero_ignored", "2x1,2"}};
  for (const auto& [name, smallest] : rows) {
    CAPTURE(name);
    const std::vector<Result> results = quick(triggered(name, true)).run();
    REQUIRE(results.size() > 1);
    CHECK_THAT(results[0], Fails("150 cases"));
    CHECK_THAT(results[1], Fails("replay: GradientTestCase(" + name));
    CHECK(format_shapes(results[1].shapes) == smallest);
    CHECK_THAT(quick(triggered(name, false)), SurvivesFuzzing());
    CHECK_FALSE(SurvivesFuzzing().match(quick(triggered(name, true)).with_cases(100)));
  }
}

TEST_CASE("duplicates are grouped, and the saved file fails until the kernel is mended") {
  const Scratch scratch;
  const Op faulty = triggered("power_divides_by_x", true);
  const std::vector<Result> results = quick(faulty)
                                          .with_dtypes({DType::F32, DType::BF16})
                                          .with_output_folder(scratch.path("new/folder"))
                                          .run();
  REQUIRE(results.size() == 3);
  const FuzzRecord& found = *results[2].fuzz;
  CHECK(found.cases > 5);
  CHECK(found.cases == results[0].fuzz->failed + results[1].fuzz->failed);
  CHECK_THAT(found.code, Mentions(", {}, {0}))"));
  CHECK(load_replay(found.file, faulty).run().id == results[2].id);
  CHECK_THAT(load_replay(found.file, faulty).run(), Fails("not finite"));
  CHECK_THAT(load_replay(found.file, triggered("power_divides_by_x", false)).run(), Passes());
  CHECK_ERROR(load_replay(found.file, catalogue("add")), "expected 2 inputs");
}

TEST_CASE("two faults of one kernel are told apart") {
  const Op op = with_plain_backward(catalogue("neg").with_attr("fast", false),
                                    [](auto&, std::vector<Values> g) {
                                      scaled_by(-1)(g[0]);
                                      if (g[0].size() > 8) g[0].back() = 0;
                                      return g;
                                    });
  const auto backward = [=](const BackwardCall& call) {
    if (call.attrs().flag("fast") && call.input(0).size() == 3) throw Error("no path for 3");
    op.backward(DType::F32, Device::cpu())(call);
  };
  std::set<std::string> found;
  for (const Result& result :
       quick(op.without_kernels().with_backward(DType::F32, Device::cpu(), backward))
           .with_cases(300)
           .run()) {
    if (!result.shapes.empty())
      found.insert(fmt::format("{} {} {}", to_string(result.verdict), result.shapes[0].size(),
                               to_string(result.attrs)));
  }
  CHECK(found == std::set<std::string>{"error 3 fast=true", "fail 9 "});
}

TEST_CASE("a complex case and a config survive a replay file") {
  const Scratch scratch;
  const Op op = catalogue("exp").without_kernels().with_backward(
      DType::C128, Device::cpu(), catalogue("neg").backward(DType::C128, Device::cpu()));
  const GradientCheckConfig config{.stencil = Stencil::Central4, .groups = 3, .budget_scale = 2};
  const Result found = GradientFuzzer(op)
                           .with_cases(10)
                           .with_config(config)
                           .with_output_folder(scratch.path(""))
                           .run()
                           .at(1);
  const GradientTestCase again = load_replay(found.fuzz->file, op);
  CHECK(again.config() == config);
  CHECK(again.run().id == found.id);
}

TEST_CASE("a kernel is not blamed where the truth is not representable") {
  // Its output overflows f32 from 89 on, and then it gives NaN.
  const Op op = unary([](auto x) { return math::exp(x); },
                      [](double x) { return x > 89 ? NAN : std::exp(x); });
  const Result result = quick(op).with_cases(400).run().at(0);
  CHECK_THAT(result, Passes());
  CHECK(result.fuzz->passed < result.fuzz->cases);
  CHECK_THAT(quick(with_slope(op, [](double x) { return x > 20 ? NAN : std::exp(x); }))
                 .with_cases(400)
                 .run()
                 .at(0),
             Fails());
}

TEST_CASE("a fault is not excused for being small, where no terms cancel") {
  const Op leaks = unary([](auto x) { return math::max(x, 0); },
                         [](double x) { return x > 0       ? 1
                                               : x < -5000 ? 1e-3
                                                           : 0; });
  CHECK_THAT(quick(leaks).run().at(0), Fails());
  const Op tiny = with_plain_backward(unary([](auto x) { return 1e-7 * x; }, {}),
                                      [](auto&, std::vector<Values> g) {
                                        scaled_by(g[0].size() == 5 ? 0 : 1e-7)(g[0]);
                                        return g;
                                      });
  CHECK_THAT(quick(tiny).run().at(0), Fails());
}

TEST_CASE("what cancelling terms leave is no fault") {
  const auto in_f32 = [](const std::vector<Values>& in, const std::vector<Values>& g) {
    const float first = 1 / (1 + std::exp(static_cast<float>(in[0][1] - in[0][0])));
    return std::vector<Values>{{g[0][0] * (first - 1), g[0][0] * (1 - first)}};
  };
  const Op loss = Op("loss")
                      .with_input("x", Domain::normal().with_bounds(-40, 40))
                      .with_shape_rule([](auto&, auto&) { return std::vector{Shape{}}; })
                      .with_fuzz_shapes([](auto&) { return Example{{{2}}}; })
                      .with_reference([](auto in, auto out) {
                        out[0][0] = math::log1p(math::exp(in[0][1] - in[0][0]));
                      });
  for (const Result& result : quick(with_plain_backward(loss, in_f32)).with_cases(600).run())
    CHECK_THAT(result, Passes());
}

TEST_CASE("values stay as large as training meets, unless a domain or the magnitude says more") {
  const Op clamps =
      unary([](auto x) { return x * x; }, [](double x) { return 2 * std::clamp(x, -1e5, 1e5); });
  CHECK_THAT(quick(clamps).run().at(0), Passes("values up to 6.6e+04"));
  CHECK_THAT(quick(clamps).with_magnitude(1e9).run().at(0), Fails("values up to 1e+09"));
  const Op bounded = clamps.with_domain("x", Domain::normal().with_bounds(-1e9, 1e9));
  CHECK_THAT(quick(bounded).run().at(0), Fails("values up to 1e+09"));
  // With no Real to confirm it, too.
  CHECK_THAT(quick(bounded).with_config({.precision = Precision::Double}).run().at(0), Fails());
}

TEST_CASE("what was not decided is no pass") {
  CHECK_THAT(quick(catalogue("log").with_domain("x", Domain::range(-2, -1))).run().at(0),
             IsInconclusive());
  CHECK_THAT(quick(catalogue("tanh").without_kernels()).run().at(0), IsSkipped("no f32 backward"));
  CHECK_THAT(quick(catalogue("sum")).with_dtypes(float_dtypes()).with_cases(1).run().back(),
             IsInconclusive("no case"));
  CHECK_FALSE(SurvivesFuzzing().match(quick(catalogue("tanh").without_kernels())));
}

TEST_CASE("the draws aim where kernels break") {
  std::set<Index> extents;
  std::set<detail::ValuePattern::Kind> kinds;
  for (const detail::Trial& trial : draws_of(catalogue("softmax"), 4000)) {
    extents.insert(trial.example.shapes[0].extents().begin(),
                   trial.example.shapes[0].extents().end());
    kinds.insert({trial.patterns[0].kind, trial.upstream_pattern.kind});
  }
  for (const Index extent : {0, 1, 31, 32, 33, 37, 127, 129, 1025}) CHECK(extents.contains(extent));
  CHECK(*extents.rbegin() > 65536);
  CHECK(kinds.size() == 10);
}

TEST_CASE("a quantiser's draws have block edges, zero blocks, outliers and clipping limits") {
  using Kind = detail::ValuePattern::Kind;
  const Op op = catalogue("quantized_linear");
  std::set<Index> widths;
  std::set<Kind> kinds;
  for (const detail::Trial& trial : draws_of(op, 600)) {
    widths.insert(trial.example.shapes[0][-1]);
    kinds.insert(trial.patterns[0].kind);
  }
  for (const Index width : {15, 16, 17, 31, 32, 33, 129}) CHECK(widths.contains(width));
  for (const Kind kind : {Kind::ZeroBlock, Kind::Outlier, Kind::AtLimit})
    CHECK(kinds.contains(kind));

  const detail::Signature signature(op, DType::F32, {{32, 32}, {32, 32}}, {});
  const auto count_in = [&](detail::ValuePattern pattern, double value) {
    const Tensor ones(DType::F32, {32, 32}, Values(1024, 1));
    return std::ranges::count(
        pattern.applied_to(ones, Domain::normal(), signature, Random(0)).values(), value);
  };
  CHECK(count_in({Kind::ZeroBlock, 16}, 0) >= 160);
  CHECK(count_in({Kind::Outlier, 256}, 256) > 0);
  CHECK(count_in({Kind::Outlier, 256}, 256) < 32);
  CHECK(count_in({Kind::AtLimit, 0.5}, 448) > 0);
  CHECK(count_in({Kind::AtLimit, 0.5}, 448.5) > 0);
}

TEST_CASE("a seed gives the same cases everywhere") {
  std::string all;
  for (const char* name : {"conv2d", "where", "cross_entropy"}) {
    for (const detail::Trial& trial :
         draws_of(catalogue(name), 40, {.seed = 7, .max_elements = 2000}))
      all += to_string(detail::case_of(trial, Registry::builtin()));
  }
  CHECK(Random(0).stream(all).bits(0) == 0xae0ad35cf15fbee2U);
}

TEST_CASE("shapes follow what the op declares") {
  const Op op = Op("fused")
                    .with_input("x")
                    .with_input("residual")
                    .with_input("weight")
                    .with_input("gate")
                    .with_attr("mode", "a")
                    .with_attr("eps", 0.5)
                    .with_example({{4, 8}, {4, 8}, {8}, {4}}, {{"eps", 2.0}})
                    .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
                      return std::vector{in[0]};
                    });
  for (const Op& each : {op, op.with_fuzz_shapes(FuzzShapes::rowwise())}) {
    std::set<std::string> attrs;
    for (const detail::Trial& trial : draws_of(each.with_attr_choices("mode", {"b", "c"}), 50)) {
      const std::vector<Shape>& in = trial.example.shapes;
      CHECK(in == std::vector{in[0], in[0], Shape{in[0][-1]}, in[0].without_axis(-1)});
      attrs.insert(trial.example.attrs.text("mode"));
    }
    CHECK(attrs == std::set<std::string>{"b", "c"});
  }
  for (const detail::Trial& trial :
       draws_of(catalogue("softmax"), 50, {.attrs = {{"axis", "1"}}})) {
    CHECK(trial.example.attrs.integer("axis") == 1);
    CHECK(trial.example.shapes[0].rank() > 1);
  }
  CHECK_ERROR(op.with_attr_choices("eps", {"small"}), "expected a number");
  CHECK_ERROR(quick(catalogue("matmul").with_fuzz_shapes([](auto&) {
                return Example{{{2, 3}, {4, 5}}};
              })).run(),
              "with_fuzz_shapes()");
  CHECK_ERROR(GradientFuzzer(op).with_cases(0), "above 0");
}

TEST_CASE("a fault that needs certain values is not put down to a tile's edge") {
  const Op op = unary([](auto x) { return math::sin(x); },
                      [](double x) { return x < -1.5 ? 0 : std::cos(x); });
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const std::vector<Result> results =
        GradientFuzzer(op).with_dtypes({DType::F32}).with_seed(seed).with_cases(12).run();
    CHECK(overall_verdict(results) == Verdict::Fail);
    for (const Result& result : results) CHECK_THAT(result.message, !Mentions("it passes, and"));
  }
}

}  // namespace
}  // namespace gradcheck::testing
