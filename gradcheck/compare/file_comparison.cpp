#include <gradcheck/compare/file_comparison.hpp>
#include <gradcheck/compare/stored_comparison.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::detail {

Comparison compare_with_file(const StoredTensor& actual, const TensorFile& expected,
                             const std::optional<std::string>& name, const Tolerance& tolerance) {
  StoredTensor stored = expected.tensor(name);
  const bool is_named = name && expected.kind == FileKind::Named;
  const std::string label =
      is_named ? fmt::format("{} in {}", *name, expected.path) : expected.path;
  if (stored.shape.size() != actual.shape.size()) {
    throw_error(
        "{}: it holds {}, and the tensor to compare has {}, in shape {}", printable(label),
        count_of(stored.shape.size(), expected.kind == FileKind::Raw ? "f32 value" : "element"),
        actual.shape.size(), to_string(actual.shape));
  }
  if (expected.kind == FileKind::Raw) stored.shape = actual.shape;
  Comparison comparison = compare_stored(actual, stored, tolerance);
  comparison.name = label;
  return comparison;
}

}  // namespace gradcheck::detail
