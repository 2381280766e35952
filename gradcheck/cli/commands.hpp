// The subcommands, once their flags are parsed. Each gives the exit status.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/cli/entry.hpp>
#include <gradcheck/cli/plugin_files.hpp>
#include <gradcheck/compare/comparison.hpp>
#include <gradcheck/report/shard.hpp>

namespace gradcheck::cli {

enum ExitStatus : std::uint8_t { kPassed = 0, kFailed = 1, kBadUsage = 2, kUndecided = 3 };

/// The catalogue, with some plug-ins.
struct Library {
  Library(const std::vector<std::string>& plugins, const Host& host);

  /// By its name, or by that as the command prints it.
  const Op& op(const std::string& name) const;
  /// The names of these ops. A pattern of the shell's stands for the default ops that it matches
  /// and that have a gradient. Throws if there are none.
  std::vector<std::string> names_of(const std::vector<std::string>& names_or_patterns) const;

  Registry registry = Registry::builtin();
  /// What "every op" means: those of the plug-ins, if there are plug-ins.
  std::vector<std::string> default_ops;
};

/// A path of "-" is standard output.
struct ReportOptions {
  std::optional<std::string> json;
  std::optional<std::string> junit;
  std::optional<std::string> html;
  std::optional<std::string> baseline;
  bool accept = false;
  bool verbose = false;
  PluginFiles plugins;
};

/// The flags of each subcommand that runs cases.
struct RunOptions : ReportOptions {
  /// How the command was called, for replay lines.
  std::string program;
  /// Starts a worker with the same flags.
  std::vector<std::string> worker_command;
  /// It then answers requests, and reports nothing.
  bool is_worker = false;

  std::vector<std::string> ops;
  /// The one op of the run that this call is to do.
  std::optional<std::string> only;
  std::vector<std::string> dtypes;
  std::vector<std::string> devices;
  std::uint64_t seed = 0;
  int threads = 0;
  /// In seconds and in bytes.
  std::optional<double> timeout;
  std::optional<double> max_memory;
  std::optional<detail::Shard> shard;
  std::string run_id;
};

struct CheckOptions : RunOptions {
  std::vector<std::string> shapes;
  std::optional<std::string> inputs;
  std::vector<std::string> attrs;
  std::vector<std::string> properties;
  std::string preset = "default";
  std::optional<std::string> precision;
  std::optional<Index> max_evaluations;
  std::optional<double> max_resolution;
  bool probe_on_host = false;
};

struct FuzzOptions : CheckOptions {
  std::optional<Index> cases;
  /// In seconds.
  std::optional<double> time;
  std::optional<Index> max_elements;
  std::optional<double> magnitude;
  std::string out = "gradcheck-failures";
};

struct DiffOptions {
  std::string actual;
  std::string expected;
  std::optional<std::string> tensor;
  Tolerance tolerance;
};

struct ManifestOptions {
  std::string checkpoint;
  std::string manifest;
  std::vector<std::string> allowed_extra;
};

ExitStatus list(const Library& library, bool names_only);
ExitStatus devices();
ExitStatus check(const Library& library, const CheckOptions& options);
ExitStatus coverage(const Library& library, const RunOptions& options);
ExitStatus fuzz(const Library& library, const FuzzOptions& options);
ExitStatus replay(const Library& library, const std::vector<std::string>& paths,
                  const RunOptions& options);
ExitStatus audit(ScriptAudit request, const RunOptions& given, const Host& host);
ExitStatus merge(const std::vector<std::string>& paths, const ReportOptions& options);
ExitStatus diff(const DiffOptions& options);
ExitStatus write_manifest(const ManifestOptions& options);
ExitStatus check_manifest(const ManifestOptions& options);

}  // namespace gradcheck::cli
