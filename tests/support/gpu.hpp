// The device that tests/device/ runs on: the test device, or in gradcheck_cuda_tests the first GPU.
#pragma once

#include <string>
#include <string_view>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck::testing {

Device gpu();

/// An op of the catalogue, with its CUDA kernels on gpu().
Op gpu_catalogue(std::string_view name);

/// What the name of a CUDA example's plug-in starts with, as it is built for gpu().
std::string gpu_plugin_prefix();

}  // namespace gradcheck::testing
