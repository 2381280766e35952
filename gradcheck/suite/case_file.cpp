// A case whose tensors come from a file.
#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/numbered_tensors.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

using detail::take_numbered;

GradientTestCase GradientTestCase::from_file(const Op& operation, const std::string& path,
                                             std::optional<DType> dtype) {
  NamedTensors tensors = read_safetensors(path);
  const std::vector<std::string> names = operation.input_names();
  const std::string mismatch = fmt::format(
      "{}: {} expects tensors named {}, and optionally upstream; the file has {}", path,
      operation.name(), names.empty() ? "input0, input1 and so on" : detail::join(names, ", "),
      tensors.empty() ? "none"
                      : detail::join(tensors, ", ", [](const auto& t) { return t.first; }));

  std::vector<Tensor> inputs = take_numbered(tensors, "input");
  for (std::size_t i = inputs.size(); i < names.size(); ++i) {
    auto node = tensors.extract(names[i]);
    if (!node) throw Error(mismatch);
    inputs.push_back(std::move(node.mapped()));
  }
  auto only = tensors.extract("upstream");
  std::vector<Tensor> upstream =
      only ? std::vector{only.mapped()} : take_numbered(tensors, "upstream");
  // A tensor that is left over may be a misspelt upstream gradient.
  if (inputs.empty() || !tensors.empty()) throw Error(mismatch);

  const auto first_float = std::ranges::find_if(
      inputs, [](const Tensor& input) { return is_float(real_dtype(input.dtype())); });
  if (!dtype && first_float == inputs.end()) {
    detail::throw_error("{}: no input has a floating-point dtype", path);
  }
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  GradientTestCase test_case(operation, dtype ? *dtype : first_float->dtype(), shapes);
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
