// The command, for the program or the Python package to call.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <gradcheck/op/registry.hpp>

namespace gradcheck::cli {

struct Host {
  /// How the command was called, for replay lines.
  std::string program;
  /// Starts it again, before the arguments.
  std::vector<std::string> command;
  /// Gives the ops of a plug-in that is a Python file.
  std::function<std::vector<Op>(const std::string& path)> load_python{};
};

/// Gives the exit status.
int run(std::vector<std::string> arguments, const Host& host);

}  // namespace gradcheck::cli
