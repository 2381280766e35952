// One op, in one dtype, at one set of shapes.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/compare/spatial_check.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/suite/property.hpp>

namespace gradcheck {

namespace detail {
struct CaseLabels;
struct Instance;
}  // namespace detail

/// A value that is cheap to copy. Each `with_` gives a changed copy. Misuse throws an Error that
/// names the op: from the builder where it can tell, and else from require_valid() or run().
class GradientTestCase {
 public:
  GradientTestCase(Op operation, DType dtype, std::vector<Shape> input_shapes);
  /// With an op of the built-in catalogue.
  GradientTestCase(std::string_view operation, DType dtype, std::vector<Shape> input_shapes);

  /// Takes shapes and values from a safetensors file, which has a tensor named after each input
  /// and may have `upstream` (or `upstream0`, `upstream1`, ...). Without `dtype`, the case has that
  /// of its first floating-point input, and each input keeps its own. If the file does not fit the
  /// op with these attributes, the Error has a line for each Finding.
  static GradientTestCase from_file(const Op& operation, const std::string& path,
                                    std::optional<DType> dtype = std::nullopt,
                                    const Attrs& attrs = {});

  const Op& operation() const { return operation_; }
  DType dtype() const { return dtype_; }
  const std::vector<Shape>& input_shapes() const { return input_shapes_; }
  const std::vector<GradientProperty>& properties() const { return properties_; }
  const std::vector<SpatialCheck>& spatial_checks() const { return spatial_checks_; }
  const GradientCheckConfig& config() const { return config_; }
  const std::optional<Device>& device() const { return device_; }
  std::uint64_t seed() const { return seed_; }
  /// Every attribute of the op, with its value in this case.
  const Attrs& attrs() const { return attrs_; }

  /// Adds a property, unless the case has it.
  [[nodiscard]] GradientTestCase with_property(const GradientProperty& property) const;
  /// Replaces the properties, the default ones too. Without NumericalConsistency, a wrong gradient
  /// can pass.
  [[nodiscard]] GradientTestCase with_only_properties(
      const std::vector<GradientProperty>& properties) const;
  /// Adds a check of an output, a saved value, or a gradient, which is named "<input>.grad". The
  /// result lists them all as the property "SpatialCheck".
  [[nodiscard]] GradientTestCase with_spatial_check(SpatialCheck check) const;
  [[nodiscard]] GradientTestCase with_config(const GradientCheckConfig& config) const;
  [[nodiscard]] GradientTestCase with_device(Device device) const;
  [[nodiscard]] GradientTestCase with_seed(std::uint64_t seed) const;
  [[nodiscard]] GradientTestCase with_attr(const std::string& name, const AttrValue& value) const;
  [[nodiscard]] GradientTestCase with_attrs(const Attrs& attrs) const;

  /// Gives values in place of drawing them. They are rounded to the input's dtype.
  [[nodiscard]] GradientTestCase with_input(int input, Tensor values) const;
  [[nodiscard]] GradientTestCase with_inputs(std::vector<Tensor> inputs) const;
  /// One tensor per floating-point output, rounded likewise.
  [[nodiscard]] GradientTestCase with_upstream(std::vector<Tensor> upstream) const;
  [[nodiscard]] GradientTestCase with_upstream(Tensor upstream) const;

  /// A gradient has its input's dtype unless it is given its own, and is judged in that.
  [[nodiscard]] GradientTestCase with_input_dtype(int input, DType dtype) const;
  [[nodiscard]] GradientTestCase with_output_dtype(int output, DType dtype) const;
  [[nodiscard]] GradientTestCase with_gradient_dtype(int input, DType dtype) const;

  /// Throws what run() would, without running a kernel.
  void require_valid() const;

  /// A result for the given device, or else for each device that has a kernel.
  [[nodiscard]] std::vector<Result> run_on_each_device() const;
  /// Of those results, the one with the greatest verdict.
  [[nodiscard]] Result run() const;

  friend std::string to_string(const GradientTestCase& test_case);

 private:
  friend struct detail::CaseLabels;
  friend struct detail::Instance;

  Attrs changed_attrs() const;
  std::string id(Device device) const;
  std::string replay(Device device) const;
  std::optional<std::string> command(Device device) const;
  Result run_on(Device device, const detail::Instance& instance) const;

  Op operation_;
  DType dtype_;
  std::vector<Shape> input_shapes_;
  std::vector<GradientProperty> properties_;
  std::vector<SpatialCheck> spatial_checks_;
  GradientCheckConfig config_;
  std::optional<Device> device_;
  std::uint64_t seed_ = 0;
  Attrs attrs_;
  std::map<int, std::shared_ptr<const Tensor>> inputs_;
  std::shared_ptr<const std::vector<Tensor>> upstream_;
  std::map<int, DType> input_dtypes_;
  std::map<int, DType> output_dtypes_;
  std::map<int, DType> gradient_dtypes_;
  /// The flags that give the command these values and dtypes, until a builder changes one.
  std::optional<std::string> data_flags_;
};

/// The C++ that builds the case.
std::string to_string(const GradientTestCase& test_case);
std::ostream& operator<<(std::ostream& stream, const GradientTestCase& test_case);

}  // namespace gradcheck
