#include "benchmarks/detection/shapes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace gradcheck::benchmark {
namespace {

Example small_example(const Op& op) {
  return std::ranges::min(op.examples(), {}, [](const Example& example) {
    return std::abs(std::log(static_cast<double>(example.shapes[0].size()) / 200));
  });
}

/// For the ops whose inputs do not all have one shape, or that cannot take a square matrix.
const std::map<std::string, Example>& large_examples() {
  static const std::map<std::string, Example> examples{
      {"cross_entropy", {{{256, 4096}, {256}}, {}}},
      {"embedding", {{{4096, 256}, {4096}}, {}}},
      {"layer_norm", {{{1024, 1024}, {1024}, {1024}}, {}}},
      {"matmul", {{{16384, 64}, {64, 64}}, {}}},
  };
  return examples;
}

}  // namespace

Example example_of(const Op& op, Size size) {
  Example example = small_example(op);
  if (size == Size::Small) return example;
  if (const auto found = large_examples().find(op.name()); found != large_examples().end())
    return found->second;
  std::ranges::fill(example.shapes, Shape{1024, 1024});
  return example;
}

}  // namespace gradcheck::benchmark
