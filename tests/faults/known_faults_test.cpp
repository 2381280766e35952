#include <gradcheck/op/kernel_run.hpp>
#include <gradcheck/op/precise_forward.hpp>
#include <gradcheck/suite/instance.hpp>

#include "tests/faults/row.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing::faults {
namespace {

Tensor filled_like(const Tensor& tensor, double value) {
  return {tensor.dtype(), tensor.shape(), Values(tensor.size(), value)};
}

/// What the kernel that a row is about gives, with each promise of the op put to use. A gradient
/// that accumulates starts as ones, a cotangent is ones, and a tangent is 1 in its first element.
Values result_of(const GradientTestCase& test_case, int input) {
  const Op& op = test_case.operation();
  const Device cpu = Device::cpu();
  const detail::Instance instance = detail::Instance::of(test_case);
  const Values outputs = (*detail::PreciseForward::of(instance.signature, cpu))(instance.inputs);
  const detail::KernelPoint point{instance.signature, cpu, instance.inputs, outputs};
  const Tensor& x = instance.inputs[0];

  if (test_case.properties().back() == GradientProperty::SecondOrder) {
    return detail::run_double_backward(point, instance.upstream, {filled_like(x, 1)})
        .of_inputs[input]
        .values();
  }
  if (test_case.properties().back() == GradientProperty::ForwardMode) {
    Values tangent(x.size());
    tangent[0] = 1;
    return detail::run_jvp(point, {Tensor(x.dtype(), x.shape(), tangent)})[0].values();
  }
  const Promises promises = op.promises(test_case.dtype(), cpu);
  KernelOptions options;
  if (!promises.layouts.empty()) options.layout = promises.layouts.front();
  if (!promises.in_place.empty()) options.in_place = promises.in_place.front();
  if (op.accumulates(0)) options.initial_gradients = {filled_like(x, 1)};
  return detail::run_kernels(point, instance.upstream, options).gradients[input].values();
}

void check_known_values(const Row& row, const Trial& trial) {
  if (trial.known_values.empty()) return;
  const FloatFormat format = float_format(real_dtype(trial.test_case.dtype()));
  const Values result = result_of(trial.test_case, row.gives.input);
  for (std::size_t i = 0; i < trial.known_values.size(); ++i) {
    const double actual = result.at(row.gives.first + i);
    const double known = trial.known_values[i];
    CAPTURE(i, actual, known);
    // The values are given to about four digits, and the inputs are rounded.
    const double slack = (3e-4 + 4 * format.unit_roundoff) * std::abs(known);
    CHECK((std::isnan(known) ? std::isnan(actual) : std::abs(actual - known) <= slack));
  }
}

void check_rows(const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    if (row.is_large) continue;
    for (const Trial& trial : trials_of(row)) {
      INFO(trial.name);
      CHECK_THAT(trial.test_case.run(), HasVerdict(trial.expected));
      check_known_values(row, trial);
    }
  }
}

TEST_CASE("wrong formulas fail, and their right twins pass") { check_rows(formula_rows()); }

TEST_CASE("formulas that floating point breaks fail, and their right twins pass") {
  check_rows(rounding_rows());
}

TEST_CASE("kernels that misuse memory fail, and their right twins pass") {
  check_rows(memory_rows());
}

TEST_CASE("right kernels that mislead other checkers are not failed") {
  check_rows(misleading_rows());
}

TEST_CASE("what is allowed to a right kernel hides no fault") { check_rows(hidden_rows()); }

TEST_CASE("data like a language model's neither hides a fault nor raises an alarm") {
  check_rows(production_rows());
}

TEST_CASE("a wrong term of a long sum fails, and sums that round as shipping ones do pass") {
  check_rows(long_sum_rows());
}

}  // namespace
}  // namespace gradcheck::testing::faults
