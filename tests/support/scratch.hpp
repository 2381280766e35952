// Files and commands for tests.
#pragma once

#include <filesystem>
#include <string>

namespace gradcheck::testing {

/// A folder that is removed with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return folder_ / name; }
  /// Gives the file's path.
  std::string write(const std::string& name, const std::string& bytes) const;
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path folder_;
};

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

Outcome run_shell(const std::string& command);
/// The built command, as a word of the shell.
std::string gradcheck_command();
/// `arguments` go through the shell.
Outcome run_gradcheck(const std::string& arguments);
/// The same, with the folder as the working directory.
Outcome run_gradcheck(const Scratch& folder, const std::string& arguments);

/// Where the build put a plug-in of tests/plugins/ or docs/examples/.
std::string plugin_path(const std::string& name);
/// The flag that loads it, after a blank.
std::string with_plugin(const std::string& name = "assorted_ops");

}  // namespace gradcheck::testing
