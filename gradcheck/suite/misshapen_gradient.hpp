// Ends a property that cannot read the kernel's gradients. Private.
#pragma once

#include <gradcheck/core/error.hpp>

namespace gradcheck::detail {

/// Becomes the verdict `fail`.
class MisshapenGradient : public Error {
 public:
  using Error::Error;
};

}  // namespace gradcheck::detail
