// How fine the reported resolution is, and whether it is honest both ways.
#include <algorithm>
#include <iostream>

#include <gradcheck/core/text.hpp>

#include "benchmarks/detection/baseline.hpp"
#include "benchmarks/detection/benchmarks.hpp"
#include "benchmarks/detection/shapes.hpp"
#include "benchmarks/detection/tally.hpp"
#include "tests/faults/variants.hpp"

namespace gradcheck::benchmark {
namespace {

/// Resolutions, each with its case's id.
using Resolutions = std::map<DType, std::vector<std::pair<double, std::string>>>;

void print(Resolutions resolutions) {
  std::cout << fmt::format("\n{:<10}{:>8}{:>10}{:>10}\n", "resolution", "cases", "median",
                           "coarsest");
  for (auto& [dtype, values] : resolutions) {
    std::ranges::sort(values);
    std::cout << fmt::format("{:<10}{:>8}{:>10.1e}{:>10.1e}  {}\n", to_string(dtype), values.size(),
                             values[values.size() / 2].first, values.back().first,
                             values.back().second);
  }
}

struct PlantedError {
  /// Plants an error in a random element of a random input, once at each size.
  void measure(const Baseline& right, const Op& op, const Random& random) {
    const int input = right.inputs()[random.below(std::ssize(right.inputs()), 0)];
    const Index position = random.below(std::ssize(right.gradient(input)), 1);
    const double error =
        random.sign(2) * *right.result().resolution * right.reference_sizes(input)[position];
    const auto run = [&](double multiple) {
      const auto plant = [=](Values& gradient) { gradient[position] += multiple * error; };
      return right.run_twin(testing::faults::with_spoiled_gradient(op, input, plant), input);
    };
    const std::string dtype = to_string(right.result().dtype);
    const std::string fault = fmt::format("off by twice the resolution at {}", position);
    if (const Baseline::Twin twice = run(2); twice.error == 0) {
      at_twice.add_identical(dtype + ", twice");
    } else {
      at_twice.add_faulty(dtype + ", twice", right.twin_name(input, fault), twice.result);
    }
    at_a_quarter.add(dtype, to_string(run(0.25).result.verdict));
  }

  Score at_twice;
  Tally at_a_quarter{"at a quarter", {"pass", "fail", "inconclusive", "error"}};
};

}  // namespace

void resolution(const Selection& selection, int errors_per_case) {
  Resolutions resolutions;
  PlantedError planted;
  for (const Op& op : ops_of(selection)) {
    for (const GradientTestCase& test_case : cases_of(selection, op, example_of(op, Size::Small))) {
      const Op kernels = testing::faults::only_in(op, test_case.dtype());
      const Baseline right(with_op(test_case, kernels));
      const Result& result = right.result();
      planted.at_twice.add_right(to_string(result.dtype), result.id, result);
      if (!result.passed() || !result.resolution) continue;
      resolutions[result.dtype].emplace_back(*result.resolution, result.id);
      for (int i = 0; i < errors_per_case; ++i)
        planted.measure(right, kernels, Random(result.seed).stream(op.name()).stream(i));
    }
  }
  print(std::move(resolutions));
  planted.at_twice.print();
  planted.at_a_quarter.print();
}

}  // namespace gradcheck::benchmark
