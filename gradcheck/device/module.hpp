// The parts of the library that are loaded on demand. Private.
#pragma once

#include <string>

namespace gradcheck::detail {

/// `module` is a file in this library's folder, and is never unloaded. Throws DeviceError if it, or
/// a library that it needs, cannot be loaded.
void* module_symbol(const std::string& module, const std::string& name);

template <class Function>
Function* module_function(const std::string& module, const std::string& name) {
  return reinterpret_cast<Function*>(module_symbol(module, name));
}

}  // namespace gradcheck::detail
