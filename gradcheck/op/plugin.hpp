// What a shared library exports so that `gradcheck --plugin` can load its ops.
#pragma once

#include <gradcheck/op/registry.hpp>

namespace gradcheck {

/// Grows whenever a compiled plug-in would no longer work. Rebuilding its source always does.
inline constexpr int kPluginInterfaceVersion = 2;

}  // namespace gradcheck

/// Opens the function that registers a plug-in's ops. Write it once, outside any namespace:
///
///     GRADCHECK_PLUGIN(registry) { registry.add(my_op()); }
#define GRADCHECK_PLUGIN(registry)                                                   \
  extern "C" __attribute__((visibility("default"))) int gradcheck_plugin_version() { \
    return ::gradcheck::kPluginInterfaceVersion;                                     \
  }                                                                                  \
  extern "C" __attribute__((visibility("default"))) void gradcheck_plugin_register(  \
      ::gradcheck::Registry& registry)  // NOLINT(bugprone-macro-parentheses): it is a name.
