#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {
namespace {

DType chosen(const std::map<int, DType>& overrides, std::size_t position, DType otherwise) {
  const auto found = overrides.find(static_cast<int>(position));
  return found == overrides.end() ? otherwise : found->second;
}

void require_in_range(const std::map<int, DType>& overrides, std::string_view kind,
                      std::size_t count) {
  for (const auto& entry : overrides) {
    if (entry.first < 0 || std::cmp_greater_equal(entry.first, count)) {
      throw_bad_tensor(kind, entry.first, count);
    }
  }
}

std::vector<Shape> output_shapes(const OpDefinition& op, const std::vector<Shape>& inputs,
                                 const Attrs& attrs) {
  if (!op.shape_rule) {
    return std::vector<Shape>(std::max<std::size_t>(op.outputs.size(), 1), broadcast(inputs));
  }
  std::vector<Shape> shapes = op.shape_rule(inputs, attrs);
  if (shapes.empty() || (!op.outputs.empty() && shapes.size() != op.outputs.size())) {
    throw_error("the shape rule gave {} for {}", count_of(std::ssize(shapes), "shape"),
                count_of(std::max<Index>(std::ssize(op.outputs), 1), "output"));
  }
  return shapes;
}

}  // namespace

Signature::Signature(const Op& op, DType dtype, const std::vector<Shape>& shapes, Attrs attrs,
                     const DTypeOverrides& overrides)
    : op(op), dtype(dtype), attrs(std::move(attrs)) {
  const OpDefinition& definition = OpDefinition::of(op);
  definition.require_input_count(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const InputDeclaration input = definition.input(i);
    const DType held =
        chosen(overrides.inputs, i, input.dtype.value_or(input.domain.dtype().value_or(dtype)));
    const DType gradient = chosen(overrides.gradients, i, input.gradient_dtype.value_or(held));
    const bool differentiable = is_float(held) && !input.constant;
    if (differentiable && !is_float(gradient)) {
      throw_error("expected a floating-point dtype for the gradient of {}, got {}", input.name,
                  to_string(gradient));
    }
    inputs.push_back({{input.name, shapes[i], held}, input.domain, gradient, differentiable});
  }

  for (const Shape& shape : output_shapes(definition, shapes, this->attrs)) {
    const std::size_t i = outputs.size();
    const OutputDeclaration output = definition.outputs.empty()
                                         ? OutputDeclaration{fmt::format("output{}", i)}
                                         : definition.outputs[i];
    outputs.push_back(
        {output.name, shape, chosen(overrides.outputs, i, output.dtype.value_or(dtype))});
  }

  const bool any_f64 = std::ranges::count(inputs, DType::F64, &Slot::dtype) > 0;
  for (const SavedDeclaration& value : definition.saved) {
    saved.push_back({value.name, value.shape(shapes, this->attrs),
                     value.dtype.value_or(any_f64 ? DType::F64 : DType::F32)});
    saved_names.push_back(value.name);
  }

  require_in_range(overrides.inputs, "input", inputs.size());
  require_in_range(overrides.gradients, "input", inputs.size());
  require_in_range(overrides.outputs, "output", outputs.size());
}

std::vector<Shape> Signature::input_shapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Slot& input : inputs) shapes.push_back(input.shape);
  return shapes;
}

Signature Signature::widened() const {
  Signature wide = *this;
  wide.dtype = DType::F64;
  const auto widen = [](auto& slots) {
    for (Slot& slot : slots) slot.dtype = is_float(slot.dtype) ? DType::F64 : slot.dtype;
  };
  widen(wide.inputs);
  widen(wide.outputs);
  widen(wide.saved);
  return wide;
}

}  // namespace gradcheck::detail
