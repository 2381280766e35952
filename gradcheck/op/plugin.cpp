#include <filesystem>

#include <dlfcn.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/plugin.hpp>

namespace gradcheck {

std::vector<std::string> Registry::load_plugin(const std::string& path) {
  using detail::throw_error;
  if (!std::filesystem::is_regular_file(path)) throw_error("plug-in {}: no such file", path);
  // dlopen would look for a bare name on the library path, not in this folder.
  void* const library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw_error("plug-in {}: cannot load it: {}", path, dlerror());

  const auto version = reinterpret_cast<int (*)()>(dlsym(library, "gradcheck_plugin_version"));
  const auto add_to =
      reinterpret_cast<void (*)(Registry&)>(dlsym(library, "gradcheck_plugin_register"));
  if (version == nullptr || add_to == nullptr) {
    throw_error("plug-in {}: the library has no GRADCHECK_PLUGIN function", path);
  }
  if (version() != kPluginInterfaceVersion) {
    throw_error("plug-in {}: built for interface version {}, but this is version {}; rebuild it",
                path, version(), kPluginInterfaceVersion);
  }

  Registry extended = *this;
  extended.source_ = path;
  detail::guarded_call(fmt::format("plug-in {}: registering", path), [&] { add_to(extended); });
  extended.source_ = source_;
  std::vector<std::string> added = extended.op_names();
  std::erase_if(added, [&](const std::string& name) {
    using detail::OpDefinition;
    return ops_.contains(name) &&
           &OpDefinition::of(op(name)) == &OpDefinition::of(extended.op(name));
  });
  *this = std::move(extended);
  return added;
}

}  // namespace gradcheck
