// The subcommands, once their flags are parsed. Each gives the exit status.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/op/registry.hpp>

namespace gradcheck::cli {

enum ExitStatus : std::uint8_t { kPassed = 0, kFailed = 1, kBadUsage = 2, kUndecided = 3 };

/// The catalogue, with some plug-ins.
struct Library {
  explicit Library(const std::vector<std::string>& plugins);

  Registry registry = Registry::builtin();
  /// What "every op" means: those of the plug-ins, if there are plug-ins.
  std::vector<std::string> default_ops;
};

/// The flags of each subcommand that runs cases.
struct RunOptions {
  bool has_json_on_output() const { return json == "-"; }

  /// How the command was called, for replay lines.
  std::string program;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> devices;
  std::uint64_t seed = 0;
  int threads = 0;
  std::optional<std::string> json;
};

struct CheckOptions : RunOptions {
  std::vector<std::string> shapes;
  std::optional<std::string> inputs;
  std::vector<std::string> attrs;
  std::vector<std::string> properties;
  std::string preset = "default";
  std::optional<std::string> precision;
  std::optional<Index> max_evaluations;
  bool probe_on_host = false;
  bool verbose = false;
};

ExitStatus list(const Library& library);
ExitStatus devices();
ExitStatus check(const Library& library, const CheckOptions& options);
ExitStatus coverage(const Library& library, const RunOptions& options);

}  // namespace gradcheck::cli
