// Checks ops over dtypes and shapes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/op/registry.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

/// A value. Each `with_` gives a changed copy.
class GradientValidator {
 public:
  explicit GradientValidator(Registry registry = Registry::builtin());

  /// By default, each dtype that an op has a backward kernel for.
  [[nodiscard]] GradientValidator with_dtypes(const std::vector<DType>& dtypes) const;
  /// By default, each device that has a kernel.
  [[nodiscard]] GradientValidator with_devices(const std::vector<Device>& devices) const;
  /// Adds one set of input shapes. By default, each op's examples.
  [[nodiscard]] GradientValidator with_shapes(std::vector<Shape> input_shapes) const;
  /// Takes shapes and values from a file, as GradientTestCase::from_file does.
  [[nodiscard]] GradientValidator with_inputs_file(std::string path) const;
  /// For the ops that have this attribute.
  [[nodiscard]] GradientValidator with_attr(const std::string& name, AttrValue value) const;
  [[nodiscard]] GradientValidator with_property(GradientProperty property) const;
  [[nodiscard]] GradientValidator with_seed(std::uint64_t seed) const;
  /// For the ops that have no config of their own.
  [[nodiscard]] GradientValidator with_config(const GradientCheckConfig& config) const;
  [[nodiscard]] GradientValidator with_config(const std::string& op,
                                              const GradientCheckConfig& config) const;

  const GradientCheckConfig& config(std::string_view op) const;

  /// An op with no examples gets a scalar, a vector and a matrix for all its inputs alike, as far
  /// as its shape rule takes them.
  std::vector<GradientTestCase> generate_test_cases(std::string_view op) const;

  /// With the op's config, unless the case has set its own.
  [[nodiscard]] Result validate(const GradientTestCase& test_case) const;
  [[nodiscard]] std::vector<Result> validate_op(std::string_view op) const;
  /// Leaves out the ops that are not differentiable.
  [[nodiscard]] std::vector<Result> validate_all() const;

 private:
  std::vector<GradientTestCase> plain_cases(const Op& op) const;

  Registry registry_;
  std::vector<DType> dtypes_;
  std::vector<Device> devices_;
  std::vector<Example> shapes_;
  std::optional<std::string> inputs_file_;
  Attrs attrs_;
  std::vector<GradientProperty> properties_;
  std::uint64_t seed_ = 0;
  GradientCheckConfig config_;
  std::map<std::string, GradientCheckConfig, std::less<>> op_configs_;
};

}  // namespace gradcheck
