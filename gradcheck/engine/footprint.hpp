// Whether a case fits in the host's memory. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/config.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

enum class Work : std::uint8_t {
  JointCheck,   ///< The same as the next, for a case that cannot take it.
  Examination,  ///< Of each input by itself, and with any property.
};

/// What the case needs and what there is, if that is too little.
std::optional<std::string> why_too_large(const Signature& signature,
                                         const GradientCheckConfig& config, Device probe_device,
                                         Work work);

}  // namespace gradcheck::detail
