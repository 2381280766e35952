// Ends a property that cannot read the kernel's gradients. Private.
#pragma once

#include <gradcheck/core/error.hpp>

namespace gradcheck::detail {

/// Becomes the verdict `fail`.
class MisshapenGradient : public Error {
 public:
  using Error::Error;
};

/// The case has only a JVP kernel. Becomes the verdict `skipped`.
class NoBackward : public Error {
 public:
  NoBackward() : Error("there is no backward kernel") {}
};

}  // namespace gradcheck::detail
