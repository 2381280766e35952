// gradcheck manifest write, and gradcheck manifest check
#include <filesystem>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/compare/manifest.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {
namespace {

Manifest with_patterns(Manifest manifest, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) manifest = manifest.with_allowed_extra(pattern);
  return manifest;
}

// A slip of the hand must not cost a checkpoint, its index or its config.
Manifest manifest_to_replace(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path, ignored))
    return {};
  try {
    return Manifest::read(path);
  } catch (const Error&) {
    detail::throw_error("{}: it is no manifest that this version reads, so it is not replaced",
                        path);
  }
}

}  // namespace

ExitStatus write_manifest(const ManifestOptions& options) {
  const Manifest manifest =
      with_patterns(Manifest::of_checkpoint(options.checkpoint), options.allowed_extra);
  if (is_standard_output(options.manifest)) {
    write(manifest.to_json());
    return kPassed;
  }
  with_patterns(manifest, manifest_to_replace(options.manifest).allowed_extra())
      .write(options.manifest);
  print(fmt::format("{}: {}\n", options.manifest,
                    detail::count_of(std::ssize(manifest.entries()), "tensor")));
  return kPassed;
}

ExitStatus check_manifest(const ManifestOptions& options) {
  const Manifest actual = Manifest::of_checkpoint(options.checkpoint);
  const Manifest manifest = with_patterns(Manifest::read(options.manifest), options.allowed_extra);
  const std::vector<Finding> findings = manifest.audit(actual);
  print(detail::join(findings, "", [](const Finding& each) { return to_string(each) + "\n"; }));
  print(fmt::format("{}{} expected: {}\n", findings.empty() ? "" : "\n",
                    detail::count_of(std::ssize(manifest.entries()), "tensor"),
                    detail::count_of(std::ssize(findings), "finding")));
  if (!findings.empty()) return kFailed;
  return manifest.entries().empty() ? kUndecided : kPassed;
}

}  // namespace gradcheck::cli
