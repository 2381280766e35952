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

Slot Slot::of(std::string name, const Shape& shape, DType dtype) {
  std::vector<Index> extents = shape.extents();
  if (gradcheck::is_complex(dtype)) extents.push_back(2);
  return {std::move(name), Shape(std::move(extents)), real_dtype(dtype),
          gradcheck::is_complex(dtype)};
}

DType Slot::kernel_dtype() const {
  if (!is_complex) return dtype;
  return dtype == DType::F64 ? DType::C128 : DType::C64;
}

Signature::Signature(const Op& op, DType dtype, const std::vector<Shape>& shapes, Attrs attrs,
                     const DTypeOverrides& overrides)
    : op(op), dtype(dtype), attrs(std::move(attrs)) {
  const OpDefinition& definition = OpDefinition::of(op);
  definition.require_input_count(shapes.size());
  const auto usual = [&](const std::string& name) {
    return definition.real_tensors.contains(name) ? real_dtype(dtype) : dtype;
  };
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const InputDeclaration input = definition.input(i);
    const DType held =
        chosen(overrides.inputs, i,
               input.dtype.value_or(input.domain.dtype().value_or(usual(input.name))));
    const DType gradient = chosen(overrides.gradients, i, input.gradient_dtype.value_or(held));
    const bool differentiable =
        is_float(real_dtype(held)) && !input.constant && definition.differentiable;
    if (differentiable && !(is_complex(held) ? is_complex(gradient) : is_float(gradient))) {
      throw_error("expected a {} dtype for the gradient of {}, got {}",
                  is_complex(held) ? "complex" : "floating-point", input.name, to_string(gradient));
    }
    if (is_complex(held) && input.domain.constraint() != Constraint::None)
      throw_error("the complex input {} cannot have a constrained domain", input.name);
    inputs.push_back({Slot::of(input.name, shapes[i], held), input.domain, real_dtype(gradient),
                      differentiable});
  }

  for (const Shape& shape : output_shapes(definition, shapes, this->attrs)) {
    const std::size_t i = outputs.size();
    const OutputDeclaration output = definition.outputs.empty()
                                         ? OutputDeclaration{fmt::format("output{}", i)}
                                         : definition.outputs[i];
    outputs.push_back(
        Slot::of(output.name, shape,
                 chosen(overrides.outputs, i, output.dtype.value_or(usual(output.name)))));
  }

  const bool any_f64 = std::ranges::count(inputs, DType::F64, &Slot::dtype) > 0;
  for (const SavedDeclaration& value : definition.saved) {
    saved.push_back(Slot::of(value.name, value.shape(shapes, this->attrs),
                             value.dtype.value_or(any_f64 ? DType::F64 : DType::F32)));
    saved_names.push_back(value.name);
  }

  require_in_range(overrides.inputs, "input", inputs.size());
  require_in_range(overrides.gradients, "input", inputs.size());
  require_in_range(overrides.outputs, "output", outputs.size());
}

std::vector<Shape> Signature::input_shapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Slot& input : inputs) shapes.push_back(input.kernel_shape());
  return shapes;
}

std::vector<Slot> Signature::tangent_slots() const {
  std::vector<Slot> slots(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!inputs[i].differentiable) slots[i] = {inputs[i].name, Shape{0}, inputs[i].dtype};
  }
  return slots;
}

std::vector<Slot> Signature::gradient_slots() const {
  std::vector<Slot> slots = tangent_slots();
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i].dtype = inputs[i].gradient_dtype;
  return slots;
}

bool Signature::has_complex_tensor() const {
  return std::ranges::any_of(inputs, &Slot::is_complex) ||
         std::ranges::any_of(outputs, &Slot::is_complex) ||
         std::ranges::any_of(saved, &Slot::is_complex);
}

bool Signature::has_constraint() const {
  return std::ranges::any_of(inputs, [](const InputSlot& input) {
    return input.differentiable && input.domain.constraint() != Constraint::None;
  });
}

Signature Signature::widened() const {
  Signature wide = *this;
  wide.dtype = widest(dtype);
  const auto widen = [](auto& slots) {
    for (Slot& slot : slots) slot.dtype = is_float(slot.dtype) ? DType::F64 : slot.dtype;
  };
  widen(wide.inputs);
  widen(wide.outputs);
  widen(wide.saved);
  for (InputSlot& input : wide.inputs) {
    if (input.differentiable) input.gradient_dtype = DType::F64;
  }
  return wide;
}

}  // namespace gradcheck::detail
