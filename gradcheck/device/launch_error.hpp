// Reads a failed launch from the CUDA runtime that the caller's own binary links.
#pragma once

#include <string>

namespace gradcheck::detail {

// Each binary that links the static runtime, as nvcc does by default, keeps its own last error,
// which the library cannot see. These are null in a binary that links no runtime.
static int cuda_last_error() __attribute__((weakref("cudaGetLastError")));
static const char* cuda_error_name(int error) __attribute__((weakref("cudaGetErrorName")));
static const char* cuda_error_text(int error) __attribute__((weakref("cudaGetErrorString")));

/// Clears the last error and describes it. Empty if there is none. Hidden, so that each binary
/// keeps its own copy.
__attribute__((visibility("hidden"))) inline std::string take_launch_error() {
  const int error = cuda_last_error == nullptr ? 0 : cuda_last_error();
  if (error == 0) return "";
  return std::string(cuda_error_name(error)) + " (" + cuda_error_text(error) + ")";
}

using LaunchErrorSource = std::string (*)();

}  // namespace gradcheck::detail
