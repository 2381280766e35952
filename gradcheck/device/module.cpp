#include <filesystem>

#include <dlfcn.h>

#include <gradcheck/device/backend.hpp>
#include <gradcheck/device/module.hpp>

namespace gradcheck::detail {

void* module_symbol(const std::string& module, const std::string& name) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_symbol), &self);
  const std::filesystem::path path = std::filesystem::path(self.dli_fname).replace_filename(module);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = library == nullptr ? nullptr : dlsym(library, name.c_str());
  if (symbol == nullptr) throw DeviceError("cannot load " + module + ": " + dlerror());
  return symbol;
}

}  // namespace gradcheck::detail
