// A fuzzed case as plain data, which can be sent to a worker, shrunk and saved. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/op/registry.hpp>
#include <gradcheck/runner/fuzz/value_pattern.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

struct Trial {
  bool has_usual_inputs() const;
  Index input_elements() const;

  std::string op;
  DType dtype = DType::F32;
  Device device = Device::cpu();
  Example example{};
  std::uint64_t seed = 0;
  /// Besides the default ones.
  std::vector<std::string> properties{};
  GradientCheckConfig config{};
  /// One per input, or none.
  std::vector<ValuePattern> patterns{};
  ValuePattern upstream_pattern{};
  /// If there are any, they take the place of the patterns. A complex one is in its real form.
  std::vector<Tensor> inputs{};
  std::vector<Tensor> upstream{};
  /// From a replay file: those of its op and its properties that were the user's own.
  std::vector<std::string> not_built_in{};
};

/// The case before its values are put in.
GradientTestCase bare_case_of(const Trial& trial, const Registry& registry);
GradientTestCase case_of(const Trial& trial, const Registry& registry);
/// The same trial, with all its tensors.
Trial pinned(const Trial& trial, const Registry& registry);

}  // namespace gradcheck::detail
