#include <algorithm>

#include <gradcheck/compare/decoder.hpp>
#include <gradcheck/compare/manifest_of.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/input_audit.hpp>

namespace gradcheck::detail {
namespace {

using GivenShapes = std::vector<std::optional<Shape>>;

// Keeps each given shape that agrees with the earlier ones on the example's extents, and gives the
// other inputs the example's shapes with those extents.
std::vector<Shape> modelled_on(const std::vector<Shape>& example, const GivenShapes& given) {
  std::map<Index, Index> extents;
  for (std::size_t i = 0; i < example.size(); ++i) {
    for (int axis = 0;
         given[i] && given[i]->rank() == example[i].rank() && axis < example[i].rank(); ++axis)
      extents.emplace(example[i][axis], (*given[i])[axis]);
  }
  std::vector<Shape> shapes;
  for (const Shape& shape : example) {
    std::vector<Index> own = shape.extents();
    for (Index& extent : own) extent = extents.emplace(extent, extent).first->second;
    shapes.emplace_back(std::move(own));
  }
  return shapes;
}

// An op has a rule that tests shapes, but none that gives them. So this tries likely ones, and
// takes those that keep the most of what was given.
Signature nearest_signature(const Op& op, const Attrs& attrs, DType dtype,
                            const GivenShapes& given) {
  const auto first = std::ranges::find_if(given, &std::optional<Shape>::has_value);
  const Shape usual = first == given.end() ? Shape() : **first;
  std::vector<std::vector<Shape>> candidates;
  for (const Example& example : op.examples()) {
    if (example.shapes.size() == given.size())
      candidates.push_back(modelled_on(example.shapes, given));
  }
  candidates.emplace_back(given.size(), usual);
  std::vector<Shape>& as_given = candidates.emplace_back();
  for (const auto& shape : given) as_given.push_back(shape.value_or(usual));

  std::optional<Signature> nearest;
  Index most_kept = -1;
  std::string why_not;
  for (const std::vector<Shape>& shapes : candidates) {
    Index kept = 0;
    for (std::size_t i = 0; i < given.size(); ++i) kept += given[i] == shapes[i] ? 1 : 0;
    try {
      if (kept > most_kept) nearest = Signature(op, dtype, shapes, attrs);
      most_kept = std::max(most_kept, kept);
    } catch (const std::exception& error) {
      why_not = error.what();
    }
  }
  if (!nearest) throw_error("{} takes no such inputs: {}", op.name(), why_not);
  return *nearest;
}

// A float is rounded to any other, and so on.
bool converts(StoredDType held, DType wanted) {
  return held.dtype() && is_integer(held) == is_integer(wanted) &&
         (is_complex(wanted) || !is_complex(*held.dtype()));
}

}  // namespace

std::vector<std::string> input_names_in(const StoredTensors& tensors, const Op& op) {
  std::vector<std::string> names = op.input_names();
  const bool takes_any_number = names.empty();
  for (std::size_t i = 0; takes_any_number || i < names.size(); ++i) {
    const std::string numbered = fmt::format("input{}", i);
    if (takes_any_number && i > 0 && !tensors.contains(numbered)) break;
    if (takes_any_number) names.emplace_back();
    if (takes_any_number || tensors.contains(numbered)) names[i] = numbered;
  }
  return names;
}

InputNames audit_inputs(const Op& op, const Attrs& attrs, DType dtype,
                        const StoredTensors& tensors) {
  InputNames names{input_names_in(tensors, op), {}};
  GivenShapes given;
  for (const std::string& name : names.inputs)
    given.push_back(tensors.contains(name) ? std::optional(tensors.at(name).shape) : std::nullopt);
  const Signature signature = nearest_signature(op, attrs, dtype, given);
  const OpDefinition& definition = OpDefinition::of(op);

  std::vector<Manifest::Entry> expected;
  const auto expect = [&](const std::string& name, const Slot& slot, bool takes_any_dtype) {
    const auto held = tensors.find(name);
    const bool fits = held != tensors.end() && (converts(held->second.dtype, slot.kernel_dtype()) ||
                                                (takes_any_dtype && held->second.dtype.dtype()));
    expected.push_back(
        {name, slot.kernel_shape(), fits ? held->second.dtype : slot.kernel_dtype()});
  };
  for (std::size_t i = 0; i < names.inputs.size(); ++i)
    expect(names.inputs[i], signature.inputs[i], definition.inputs.empty());

  if (tensors.contains("upstream") || tensors.contains("upstream0")) {
    for (const Slot& output : signature.outputs) {
      if (!is_float(output.dtype)) continue;
      const bool is_plain = names.upstream.empty() && tensors.contains("upstream");
      names.upstream.push_back(is_plain ? "upstream"
                                        : fmt::format("upstream{}", names.upstream.size()));
      if (!definition.delegate) expect(names.upstream.back(), output, false);
    }
  }
  Manifest manifest(std::move(expected));
  if (definition.delegate) {  // Only it knows the outputs.
    manifest = manifest.with_allowed_extra("upstream").with_allowed_extra("upstream[0-9]");
    while (!names.upstream.empty() &&
           tensors.contains(fmt::format("upstream{}", names.upstream.size())))
      names.upstream.push_back(fmt::format("upstream{}", names.upstream.size()));
  }
  // An extra tensor may be a misspelt upstream gradient.
  const std::vector<Finding> findings = manifest.audit(manifest_of(tensors));
  if (findings.empty()) return names;
  throw_error("it does not fit {}{}", to_string(op), join(findings, "", [](const Finding& finding) {
                return "\n  " + to_string(finding);
              }));
}

}  // namespace gradcheck::detail
