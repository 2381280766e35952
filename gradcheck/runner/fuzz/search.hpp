// The course of fuzzing: drawing cases for each kernel in turn, and shrinking what fails. Private.
#pragma once

#include <gradcheck/report/shard.hpp>
#include <gradcheck/runner/fuzz/drawing.hpp>
#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

struct SearchPlan {
  /// They may differ from the registry's in how their shapes are drawn.
  std::vector<Op> ops;
  /// By default, each that has a kernel.
  std::vector<DType> dtypes{};
  std::vector<Device> devices{};
  DrawSettings draws{};
  /// Over all shards. It ends at the first of these two limits.
  std::optional<Index> cases{};
  std::optional<double> seconds{};
  Shard shard{};
  std::string folder{};
};

struct SearchObserver {
  /// With the share of the work that is done.
  std::function<void(const Result& drawn, double progress)> on_case{};
  std::function<void(const Result& failed)> on_shrinking{};
  std::function<void(const Result& shrunk)> on_discovery{};
};

/// For each op of the shard: a result for each of its kernels, and then one for each distinct
/// failure. Throws before it runs a case if the shapes of an op cannot be drawn.
std::vector<Result> search(const SearchPlan& plan, const Registry& registry, Workers& workers,
                           const SearchObserver& observer = {});

}  // namespace gradcheck::detail
