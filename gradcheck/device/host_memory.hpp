// How much memory the host has. Private.
#pragma once

namespace gradcheck::detail {

/// Physical memory in bytes, or the limit of the process or of its control group if that is lower.
double host_memory_limit();

}  // namespace gradcheck::detail
