// The command, for the program or the Python package to call.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/op/registry.hpp>

namespace gradcheck::cli {

/// What `gradcheck audit` asks of Python.
struct ScriptAudit {
  struct Outcome {
    /// Each is a case of a JSON report.
    std::vector<std::string> entries;
    std::string text;
    bool was_cut_short = false;
  };

  /// The script and its arguments.
  std::vector<std::string> command;
  Index steps = 1;
  std::uint64_t seed = 0;
  /// In seconds and in bytes.
  std::optional<double> time_limit;
  std::optional<double> memory_limit;
  std::vector<std::string> skip;
  bool builtin = false;
  std::string out = "gradcheck-failures";
  std::string id_suffix;
};

struct Host {
  /// How the command was called, for replay lines.
  std::string program;
  /// Starts it again, before the arguments.
  std::vector<std::string> command;
  /// Gives the ops of a plug-in that is a Python file.
  std::function<std::vector<Op>(const std::string& path)> load_python{};
  std::function<ScriptAudit::Outcome(const ScriptAudit&)> audit_script{};
};

/// Gives the exit status.
int run(std::vector<std::string> arguments, const Host& host);

}  // namespace gradcheck::cli
