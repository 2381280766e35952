// The library's version.
#pragma once

#include <string>

namespace gradcheck {

/// Such as "0.2.0".
std::string version();

}  // namespace gradcheck
