// Each right kernel of the catalogue, beside twins with one generic fault each.
#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/signature.hpp>

#include "benchmarks/detection/baseline.hpp"
#include "benchmarks/detection/benchmarks.hpp"
#include "benchmarks/detection/diagnosis_score.hpp"
#include "benchmarks/detection/shapes.hpp"
#include "tests/faults/variants.hpp"

namespace gradcheck::benchmark {
namespace {

using namespace testing::faults;
using testing::scaled_by;

// Fewer than any vector register holds, as a forgotten remainder loop leaves.
constexpr Index kTail = 3;

/// A random element that is not zero, if there is one.
Index nonzero_position(const Values& values, const Random& random) {
  std::vector<Index> positions;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) positions.push_back(i);
  }
  return positions.empty() ? 0 : positions[random.below(std::ssize(positions), 0)];
}

struct Planted {
  std::string fault;
  Op op;
  Answer answer;
};

std::vector<Planted> twins_of(const Op& op, int input, const Values& gradient,
                              const Random& random) {
  const Index chosen = nonzero_position(gradient, random.stream("chosen"));
  const Index other = random.below(std::ssize(gradient), 0);
  const auto in_gradient = [&](const testing::Spoil& spoil) {
    return with_spoiled_gradient(op, input, spoil);
  };
  const auto in_upstream = [&](const testing::Spoil& spoil) {
    return with_spoiled_upstream(op, input, spoil);
  };
  const auto drop_largest = [](Values& g) {
    *std::ranges::max_element(g, {}, [](double value) { return std::abs(value); }) = 0;
  };
  const std::string zero = "^(all )?zero|each wrong element is zero";
  return {{"scaled by 1.01",
           in_gradient(scaled_by(1.01)),
           {R"(^scaled by 1\.0(1|0[89]))", "no rounding"}},
          {"scaled by 1.001",
           in_gradient(scaled_by(1.001)),
           {R"(^scaled by 1\.00(1|0[89]))", "no rounding"}},
          {"with a term dropped",
           in_upstream(drop_largest),
           {"leaves out the (terms|others)|" + zero, "in each row|^off by the constant"}},
          {"with its tail unwritten", with_unwritten_tail(op, input, kTail), {"never written"}},
          {"with one element zeroed", in_gradient([=](Values& g) { g[chosen] = 0; }), {zero}},
          {"with two swapped",
           in_gradient([=](Values& g) { std::swap(g[chosen], g[other]); }),
           {"exchanged|wrong place", zero}},
          {"ignoring the upstream",
           in_upstream([](Values& g) { std::ranges::fill(g, 1); }),
           {"independent of the upstream", zero}}};
}

class TwinScore {
 public:
  explicit TwinScore(bool keeps_f64_backward) : keeps_f64_backward_(keeps_f64_backward) {}

  void measure(const GradientTestCase& test_case, Size size) {
    const Op& op = test_case.operation();
    const std::string group = to_string(size) + " " + to_string(test_case.dtype());
    const Baseline right(with_op(test_case, as_shipped(op, test_case)));
    score_.add_right(group, right.result().id, right.result());
    for (const int input : right.inputs()) {
      const Random random = Random(test_case.seed()).stream(op.name()).stream(input);
      for (const auto& [fault, faulty, answer] :
           twins_of(op, input, right.gradient(input), random)) {
        const std::string name = right.twin_name(input, fault);
        const Baseline::Twin twin = right.run_twin(as_shipped(faulty, test_case), input);
        add(fmt::format("{}, {}", group, fault), name, twin, right.result());
        diagnoses_.add_twin(to_string(size) + ", " + fault, name, twin.result, answer, twin.errors);
      }
      if (size == Size::Large) break;
    }
  }

  void print() const {
    score_.print();
    misses_.print();
    diagnoses_.print();
  }

 private:
  /// The kernels of the case's dtype, and perhaps the right ones in f64.
  Op as_shipped(const Op& kernels, const GradientTestCase& test_case) const {
    const DType wide = detail::widest(test_case.dtype());
    const Op op = only_in(kernels, test_case.dtype());
    return keeps_f64_backward_ && wide != test_case.dtype()
               ? with_kernels_of(op, test_case.operation(), wide)
               : op;
  }

  void add(const std::string& row, const std::string& name, const Baseline::Twin& twin,
           const Result& right) {
    if (twin.error == 0) return score_.add_identical(row);
    const std::string side = !right.resolution                ? "unknown"
                             : twin.error > *right.resolution ? "above"
                                                              : "below";
    score_.add_faulty(row, name, twin.result,
                      fmt::format("error {:.1e}, {} the resolution {:.1e}", twin.error, side,
                                  right.resolution.value_or(NAN)));
    if (twin.result.passed()) misses_.add(row, side);
  }

  bool keeps_f64_backward_;
  Score score_;
  DiagnosisScore diagnoses_;
  Tally misses_{"misses, against the resolution", {"above", "below", "unknown"}};
};

}  // namespace

void twins(const Selection& selection, bool keeps_f64_backward) {
  TwinScore score(keeps_f64_backward);
  for (const Size size : {Size::Small, Size::Large}) {
    if (!selection.has(size)) continue;
    for (const Op& op : ops_of(selection)) {
      for (const GradientTestCase& test_case : cases_of(selection, op, example_of(op, size)))
        score.measure(test_case, size);
    }
  }
  score.print();
}

}  // namespace gradcheck::benchmark
