// The test device: the CUDA back end's code, on an emulated runtime, under a name of its own.
#pragma once

#include <gradcheck/device/platform.hpp>

namespace gradcheck::testing {

/// A fresh one, named "test", for a test that leaves its devices unusable. It is never destroyed.
const detail::Platform& new_test_platform();

}  // namespace gradcheck::testing
