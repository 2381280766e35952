// Takes the truth from the op's f64 backward, once finite differences have vouched for it. That
// gradient has no rounding to hide a fault in, so a few groups test all of it. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/screening.hpp>

namespace gradcheck::detail {

/// Its elements are those over budget, and a sample of the rest. Nothing if the f64 backward is
/// not certified. Otherwise the model learns the size of a typical element. For the host only.
std::optional<Screening> screen_by_f64_backward(const Subject& subject);

}  // namespace gradcheck::detail
