// The constructors and builders of a case.
#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/registry.hpp>
#include <gradcheck/suite/naming_op.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

using detail::naming_op;
using detail::OpDefinition;
using detail::throw_error;

GradientTestCase::GradientTestCase(Op operation, DType dtype, std::vector<Shape> input_shapes)
    : operation_(std::move(operation)),
      dtype_(dtype),
      input_shapes_(std::move(input_shapes)),
      properties_(GradientProperty::defaults()),
      attrs_(operation_.default_attrs()),
      data_flags_(
          fmt::format("--dtype {} --shapes {}", to_string(dtype), format_shapes(input_shapes_))) {
  naming_op(operation_, [&] {
    if (!is_float(real_dtype(dtype)))
      throw_error("expected a floating-point dtype, got {}", to_string(dtype));
    OpDefinition::of(operation_).require_input_count(input_shapes_.size());
  });
}

GradientTestCase::GradientTestCase(std::string_view operation, DType dtype,
                                   std::vector<Shape> input_shapes)
    : GradientTestCase(catalogue(operation), dtype, std::move(input_shapes)) {}

GradientTestCase GradientTestCase::with_property(const GradientProperty& property) const {
  GradientTestCase copy = *this;
  const auto known = std::ranges::find(copy.properties_, property.name(), &GradientProperty::name);
  if (known == copy.properties_.end()) {
    copy.properties_.push_back(property);
  } else if (known->gives_way_to(property)) {
    *known = property;
  } else if (*known != property && !property.gives_way_to(*known)) {
    throw_error("{}: a built-in property is named {} too; give yours another name",
                operation_.name(), property.name());
  }
  return copy;
}

GradientTestCase GradientTestCase::with_only_properties(
    const std::vector<GradientProperty>& properties) const {
  GradientTestCase copy = *this;
  copy.properties_.clear();
  for (const GradientProperty& property : properties) copy = copy.with_property(property);
  return copy;
}

GradientTestCase GradientTestCase::with_spatial_check(SpatialCheck check) const {
  GradientTestCase copy = *this;
  copy.spatial_checks_.push_back(std::move(check));
  return copy;
}

GradientTestCase GradientTestCase::with_config(const GradientCheckConfig& config) const {
  naming_op(operation_, [&] { config.require_valid(); });
  GradientTestCase copy = *this;
  copy.config_ = config;
  return copy;
}

GradientTestCase GradientTestCase::with_device(Device device) const {
  GradientTestCase copy = *this;
  copy.device_ = device;
  return copy;
}

GradientTestCase GradientTestCase::with_seed(std::uint64_t seed) const {
  GradientTestCase copy = *this;
  copy.seed_ = seed;
  return copy;
}

GradientTestCase GradientTestCase::with_attr(const std::string& name,
                                             const AttrValue& value) const {
  GradientTestCase copy = *this;
  naming_op(operation_, [&] { copy.attrs_.replace(name, value); });
  return copy;
}

GradientTestCase GradientTestCase::with_attrs(const Attrs& attrs) const {
  GradientTestCase copy = *this;
  for (const auto& [name, value] : attrs) copy = copy.with_attr(name, value);
  return copy;
}

GradientTestCase GradientTestCase::with_input(int input, Tensor values) const {
  const OpDefinition& op = OpDefinition::of(operation_);
  naming_op(operation_, [&] {
    if (input < 0 || input >= std::ssize(input_shapes_)) {
      detail::throw_bad_tensor("input", input, input_shapes_.size());
    }
    if (values.shape() != input_shapes_[input]) {
      throw_error("expected shape {} for {}, got {}", to_string(input_shapes_[input]),
                  op.input(input).name, to_string(values.shape()));
    }
  });
  GradientTestCase copy = *this;
  // Nothing else says that an undeclared input holds integers.
  if (op.inputs.empty() && !is_float(real_dtype(values.dtype())))
    copy.input_dtypes_.emplace(input, values.dtype());
  copy.inputs_[input] = std::make_shared<const Tensor>(std::move(values));
  copy.data_flags_.reset();
  return copy;
}

GradientTestCase GradientTestCase::with_inputs(std::vector<Tensor> inputs) const {
  if (inputs.size() != input_shapes_.size()) {
    throw_error("{}: expected {}, got {}", operation_.name(),
                detail::count_of(std::ssize(input_shapes_), "input"), inputs.size());
  }
  GradientTestCase copy = *this;
  for (int i = 0; i < std::ssize(inputs); ++i) copy = copy.with_input(i, std::move(inputs[i]));
  return copy;
}

GradientTestCase GradientTestCase::with_upstream(std::vector<Tensor> upstream) const {
  GradientTestCase copy = *this;
  copy.upstream_ = std::make_shared<const std::vector<Tensor>>(std::move(upstream));
  copy.data_flags_.reset();
  return copy;
}

GradientTestCase GradientTestCase::with_upstream(Tensor upstream) const {
  return with_upstream(std::vector{std::move(upstream)});
}

GradientTestCase GradientTestCase::with_input_dtype(int input, DType dtype) const {
  GradientTestCase copy = *this;
  copy.input_dtypes_[input] = dtype;
  copy.data_flags_.reset();
  return copy;
}

GradientTestCase GradientTestCase::with_output_dtype(int output, DType dtype) const {
  GradientTestCase copy = *this;
  copy.output_dtypes_[output] = dtype;
  copy.data_flags_.reset();
  return copy;
}

GradientTestCase GradientTestCase::with_gradient_dtype(int input, DType dtype) const {
  GradientTestCase copy = *this;
  copy.gradient_dtypes_[input] = dtype;
  copy.data_flags_.reset();
  return copy;
}

}  // namespace gradcheck
