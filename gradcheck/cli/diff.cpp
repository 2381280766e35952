// gradcheck diff
#include <algorithm>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/compare/file_comparison.hpp>
#include <gradcheck/compare/manifest_of.hpp>
#include <gradcheck/compare/stored_comparison.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {
namespace {

using detail::FileKind;
using detail::TensorFile;

ExitStatus diff_one(const TensorFile& actual, const TensorFile& expected,
                    const DiffOptions& options) {
  if (options.tensor && actual.kind != FileKind::Named && expected.kind != FileKind::Named)
    throw Error("--tensor: neither file is safetensors, so no tensor has a name");
  detail::StoredTensor tensor = actual.tensor(options.tensor);
  const Shape& other = expected.tensor(options.tensor).shape;
  const auto size_of = [](const TensorFile& file, const Shape& shape) {
    return fmt::format(
        "{} holds {}", file.path,
        detail::count_of(shape.size(), file.kind == FileKind::Raw ? "f32 value" : "element"));
  };
  if (tensor.shape.size() != other.size())
    throw Error(size_of(actual, tensor.shape) + ", but " + size_of(expected, other));
  if (actual.kind == FileKind::Raw) tensor.shape = other;
  const bool has_raw = actual.kind == FileKind::Raw || expected.kind == FileKind::Raw;
  if (has_raw && other.size() == 0) {  // There is not even a shape.
    print("Both files are empty, so nothing was compared.\n");
    return kUndecided;
  }
  Comparison comparison =
      detail::compare_with_file(tensor, expected, options.tensor, options.tolerance);
  comparison.name =
      options.tensor.value_or(actual.path) + (actual.kind == FileKind::Raw ? " (read as f32)" : "");
  print(to_string(comparison) + "\n");
  return comparison ? kPassed : kFailed;
}

ExitStatus diff_all(const TensorFile& actual, const TensorFile& expected,
                    const DiffOptions& options) {
  Index passed = 0;
  Index failed = 0;
  for (const auto& [name, stored] : expected.tensors) {
    const auto found = actual.tensors.find(name);
    if (found == actual.tensors.end() || found->second.shape != stored.shape) continue;
    Comparison comparison = detail::compare_stored(found->second, stored, options.tolerance);
    comparison.name = name;
    if (found->second.dtype != stored.dtype)
      comparison.name +=
          fmt::format(" ({} against {})", to_string(found->second.dtype), to_string(stored.dtype));
    ++(comparison ? passed : failed);
    print(to_string(comparison) + "\n");
  }
  // Values are compared across dtypes, as a narrow kernel's are with a wide one's.
  std::vector<Finding> findings =
      detail::manifest_of(expected.tensors).audit(detail::manifest_of(actual.tensors));
  std::erase_if(findings, [](const Finding& finding) {
    return std::holds_alternative<DtypeMismatch>(finding.variant());
  });
  for (const Finding& finding : findings) print(to_string(finding) + "\n");
  print(fmt::format("\n{}: {} pass, {} fail, {}\n",
                    detail::count_of(passed + failed + std::ssize(findings), "tensor"), passed,
                    failed, detail::count_of(std::ssize(findings), "finding")));
  if (failed > 0 || !findings.empty()) return kFailed;
  return passed > 0 ? kPassed : kUndecided;
}

}  // namespace

ExitStatus diff(const DiffOptions& options) {
  options.tolerance.require_valid();
  const TensorFile actual = TensorFile::open(options.actual);
  const TensorFile expected = TensorFile::open(options.expected);
  const bool is_all =
      actual.kind == FileKind::Named && expected.kind == FileKind::Named && !options.tensor;
  return is_all ? diff_all(actual, expected, options) : diff_one(actual, expected, options);
}

}  // namespace gradcheck::cli
