// Whether a case fits in the host's memory. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/config.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// What the case needs and what there is, if that is too little.
std::optional<std::string> why_too_large(const Signature& signature,
                                         const GradientCheckConfig& config, Device probe_device);

}  // namespace gradcheck::detail
