#include <gradcheck/core/version.hpp>

namespace gradcheck {

std::string version() { return GRADCHECK_VERSION; }

}  // namespace gradcheck
