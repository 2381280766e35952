// A case whose tensors come from a file.
#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/checkpoint.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/input_audit.hpp>
#include <gradcheck/suite/naming_op.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {
namespace {

using detail::StoredTensors;

// That of the first complex input, or else of the first float. With neither, the audit objects.
DType leading_dtype(const StoredTensors& tensors, const Op& op) {
  for (const auto is_leading : {is_complex, is_float}) {
    for (const std::string& name : detail::input_names_in(tensors, op)) {
      const auto dtype = tensors.contains(name) ? tensors.at(name).dtype.dtype() : std::nullopt;
      if (dtype && is_leading(*dtype)) return *dtype;
    }
  }
  return DType::F32;
}

std::vector<Tensor> load(const StoredTensors& tensors, const std::vector<std::string>& names) {
  std::vector<Tensor> loaded;
  loaded.reserve(names.size());
  for (const std::string& name : names) loaded.push_back(tensors.at(name).to_tensor());
  return loaded;
}

}  // namespace

GradientTestCase GradientTestCase::from_file(const Op& operation, const std::string& path,
                                             std::optional<DType> dtype, const Attrs& attrs) {
  Attrs all_attrs = operation.default_attrs();
  detail::naming_op(operation, [&] {
    for (const auto& [name, value] : attrs) all_attrs.replace(name, value);
  });
  const StoredTensors tensors = detail::open_checkpoint(path);
  const DType case_dtype = dtype ? *dtype : leading_dtype(tensors, operation);
  std::vector<Tensor> inputs;
  std::vector<Tensor> upstream;
  detail::naming(path, [&] {
    const detail::InputNames names =
        detail::audit_inputs(operation, all_attrs, case_dtype, tensors);
    inputs = load(tensors, names.inputs);
    upstream = load(tensors, names.upstream);
  });

  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  GradientTestCase test_case = GradientTestCase(operation, case_dtype, shapes).with_attrs(attrs);
  for (int i = 0; i < std::ssize(inputs) && !dtype; ++i) {
    const detail::InputDeclaration input = detail::OpDefinition::of(operation).input(i);
    const DType own = inputs[i].dtype();
    if (is_float(real_dtype(own)) && own != test_case.dtype() && !input.dtype &&
        !input.domain.dtype()) {
      test_case = test_case.with_input_dtype(i, own);
    }
  }
  test_case = test_case.with_inputs(std::move(inputs));
  if (!upstream.empty()) test_case = test_case.with_upstream(std::move(upstream));
  test_case.data_flags_ =
      (dtype ? "--dtype " + to_string(*dtype) + " " : "") + "--inputs " + detail::shell_word(path);
  return test_case;
}

}  // namespace gradcheck
