#include "tests/support/scratch.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <sys/wait.h>
#include <unistd.h>

#include <gradcheck/core/text.hpp>

namespace gradcheck::testing {

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "gradcheck-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot make " + name);
  folder_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

std::string Scratch::read(const std::string& name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
  return bytes.str();
}

Outcome run_shell(const std::string& command) {
  const Scratch scratch;
  const int status = std::system(fmt::format("({}) </dev/null >{} 2>{}", command,
                                             detail::shell_word(scratch.path("out")),
                                             detail::shell_word(scratch.path("err")))
                                     .c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch.read("out"), scratch.read("err")};
}

std::string gradcheck_command() { return detail::shell_word(GRADCHECK_COMMAND); }

Outcome run_gradcheck(const std::string& arguments) {
  return run_shell(gradcheck_command() + " " + arguments);
}

Outcome run_gradcheck(const Scratch& folder, const std::string& arguments) {
  return run_shell("cd " + detail::shell_word(folder.path("")) + " && " + gradcheck_command() +
                   " " + arguments);
}

std::string plugin_path(const std::string& name) {
  return GRADCHECK_PLUGIN_FOLDER "/lib" + name + ".so";
}

std::string with_plugin(const std::string& name) {
  return " --plugin " + detail::shell_word(plugin_path(name));
}

}  // namespace gradcheck::testing
