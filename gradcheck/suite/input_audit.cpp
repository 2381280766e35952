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

// An example's shape for one input, with the extents that the other inputs have in their places.
Shape modelled_on(const std::vector<Shape>& example, const GivenShapes& given, std::size_t input) {
  std::map<Index, Index> extents;
  for (std::size_t i = 0; i < example.size(); ++i) {
    const int shared = given[i] ? std::min(given[i]->rank(), example[i].rank()) : 0;
    for (int back = -1; back >= -shared; --back)
      extents.emplace(example[i][back], (*given[i])[back]);
  }
  std::vector<Index> own = example[input].extents();
  for (Index& extent : own) extent = extents.emplace(extent, extent).first->second;
  return Shape(std::move(own));
}

// Ways to fill in the shapes that are not given.
std::vector<std::vector<Shape>> completions(const Op& op, const GivenShapes& given) {
  std::vector<std::vector<Shape>> found;
  const auto add = [&](const auto& guess) {
    std::vector<Shape>& shapes = found.emplace_back();
    for (std::size_t i = 0; i < given.size(); ++i)
      shapes.push_back(given[i] ? *given[i] : guess(i));
  };
  for (const Example& example : op.examples()) {
    if (example.shapes.size() == given.size())
      add([&](std::size_t i) { return modelled_on(example.shapes, given, i); });
  }
  for (const std::optional<Shape>& shape : given) {
    add([&](std::size_t) { return shape.value_or(Shape()); });
    if (shape && shape->rank() > 0) add([&](std::size_t) { return shape->without_axis(-1); });
  }
  return found;
}

// An op has a rule that tests shapes, but none that gives them. So this guesses the missing ones,
// and then each given one from the others. `objection` is the rule's to the shapes as they are.
std::optional<Signature> nearest_signature(const Op& op, const Attrs& attrs, DType dtype,
                                           const GivenShapes& given, std::string& objection) {
  const Index missing = std::count(given.begin(), given.end(), std::nullopt);
  const bool has_several = std::ssize(given) - missing > 1;
  for (Index blamed = std::ssize(given); blamed >= (has_several ? 0 : std::ssize(given));
       --blamed) {
    GivenShapes kept = given;
    if (blamed < std::ssize(given)) kept[blamed].reset();
    for (const std::vector<Shape>& shapes : completions(op, kept)) {
      try {
        return Signature(op, dtype, shapes, attrs);
      } catch (const std::exception& error) {
        if (missing == 0 && objection.empty()) objection = error.what();
      }
    }
  }
  return std::nullopt;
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
  std::string objection;
  const auto misfit = [&](const std::string& lines) {
    return Error(fmt::format("it does not fit {}({}{}{}){}{}", op.name(), join(names.inputs, ", "),
                             attrs.empty() ? "" : "; ", to_string(attrs),
                             objection.empty() ? "" : ": " + objection, lines));
  };
  const std::optional<Signature> nearest = nearest_signature(op, attrs, dtype, given, objection);
  if (!nearest) {
    throw misfit(join(names.inputs, "", [&](const std::string& name) {
      return tensors.contains(name) ? fmt::format("\n  shape-mismatch {}: got {}", name,
                                                  to_string(tensors.at(name).shape))
                                    : "\n  missing " + name;
    }));
  }
  const Signature& signature = *nearest;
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
    while (!names.upstream.empty() &&
           tensors.contains(fmt::format("upstream{}", names.upstream.size())))
      names.upstream.push_back(fmt::format("upstream{}", names.upstream.size()));
    for (const std::string& name : names.upstream) manifest = manifest.with_allowed_extra(name);
  }
  // An extra tensor may be a misspelt upstream gradient.
  const std::vector<Finding> findings = manifest.audit(manifest_of(tensors));
  if (findings.empty()) return names;
  throw misfit(join(findings, "", [](const Finding& each) { return "\n  " + to_string(each); }));
}

}  // namespace gradcheck::detail
