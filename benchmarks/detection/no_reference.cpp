// Ops that have nothing but a forward and a backward kernel in one dtype.
#include "benchmarks/detection/baseline.hpp"
#include "benchmarks/detection/benchmarks.hpp"
#include "benchmarks/detection/shapes.hpp"
#include "benchmarks/detection/tally.hpp"
#include "tests/faults/variants.hpp"

namespace gradcheck::benchmark {
namespace {

using namespace testing::faults;

void measure(const GradientTestCase& test_case, Score& score) {
  const DType dtype = test_case.dtype();
  const Op op = without_reference(only_in(test_case.operation(), dtype));
  const Baseline right(with_op(test_case, op));
  score.add_right(to_string(dtype), right.result().id, right.result());
  if (dtype != DType::F32 && dtype != DType::BF16) return;

  const int percent = dtype == DType::F32 ? 1 : 25;
  const std::string fault = "off by " + std::to_string(percent) + "%";
  const std::string row = to_string(dtype) + " " + fault;
  for (const int input : right.inputs()) {
    const Baseline::Twin twin = right.run_twin(
        with_spoiled_gradient(op, input, testing::scaled_by(1 + percent / 100.0)), input);
    if (twin.error == 0) {
      score.add_identical(row);
    } else {
      score.add_faulty(row, right.twin_name(input, fault), twin.result);
    }
  }
}

}  // namespace

void no_reference(const Selection& selection) {
  Score score;
  for (const Op& op : ops_of(selection)) {
    for (const GradientTestCase& test_case : cases_of(selection, op, example_of(op, Size::Small)))
      measure(test_case, score);
  }
  score.print();
}

}  // namespace gradcheck::benchmark
