// Takes the truth from the op's f64 backward, once finite differences have vouched for it. That
// gradient has no rounding to hide a fault in, so a few groups test all of it. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// The f64 backward is held to f32's rounding even for a 16-bit kernel, whose faults it may share.
inline constexpr double kCertifiedAccuracy = kF32Unit;
inline constexpr const char* kCertifiedRemark =
    "compared with the f64 backward, which finite differences confirmed";

/// Its elements are those over budget, and a sample of the rest. Nothing if the f64 backward is
/// not certified. Otherwise the model learns the size of a typical element.
std::optional<Screening> screen_by_f64_backward(const Subject& subject);

/// For an f64 backward that is not certified: the worst element of each block, as the kernel has
/// it. Most faults are in both, and only this one's rounding hides none from a group.
std::vector<Measured> where_f64_backward_errs(const Subject& subject);

}  // namespace gradcheck::detail
