// Whether a case fits in the host's memory. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/config.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// Where the probes of a case on `device` start out: there if the op has an f64 forward kernel for
/// it, no input is constrained and the config allows, and else on the CPU.
Device first_probe_device(const Signature& signature, const GradientCheckConfig& config,
                          Device device);

/// What the case needs and what there is, if that is too little.
std::optional<std::string> why_too_large(const Signature& signature,
                                         const GradientCheckConfig& config, Device probe_device);

}  // namespace gradcheck::detail
