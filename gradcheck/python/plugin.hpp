// The command, with ops from Python files.
#pragma once

#include <nanobind/nanobind.h>

namespace gradcheck::python {

/// Adds `main` and `FuzzDraw`.
void bind_command(nanobind::module_& module);

}  // namespace gradcheck::python
