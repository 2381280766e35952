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

/// For the ops that square matrices do not suit.
const std::map<std::string, Example>& large_examples() {
  const Shape square{1024, 1024};
  const Shape heads{512, 64, 32};
  const Shape images{16, 16, 64, 64};
  const Shape matrices{4096, 16, 16};
  static const std::map<std::string, Example> examples{
      {"attention", {{heads, heads, heads}, {{"causal", true}}}},
      {"avg_pool2d", {{images}, {}}},
      {"batch_norm", {{images, {16}, {16}}, {}}},
      {"cholesky", {{matrices}, {}}},
      {"conv2d", {{{64, 4, 64, 64}, {4, 4, 3, 3}, {4}}, {}}},
      {"cross_entropy", {{{256, 4096}, {256}}, {}}},
      {"det", {{matrices}, {}}},
      {"dot", {{{square.size()}, {square.size()}}, {}}},
      {"embedding", {{{4096, 256}, {4096}}, {}}},
      {"layer_norm", {{square, {1024}, {1024}}, {}}},
      {"matmul", {{{16384, 64}, {64, 64}}, {}}},
      {"max_pool2d", {{images}, {}}},
      {"permute", {{{64, 128, 128}}, {{"axes", "1,2,0"}}}},
      {"rms_norm", {{square, {1024}}, {}}},
      {"rope", {{{16, 1024, 64}}, {}}},
      {"solve", {{matrices, {4096, 16, 4}}, {}}},
      {"squeeze", {{{1024, 1, 1024}}, {}}},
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
