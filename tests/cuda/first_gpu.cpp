#include "tests/support/gpu.hpp"

namespace gradcheck::testing {

Device gpu() { return Device::cuda(); }
Op gpu_catalogue(std::string_view name) { return catalogue(name); }
std::string gpu_plugin_prefix() { return ""; }

}  // namespace gradcheck::testing
