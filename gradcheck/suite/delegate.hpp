// How the cases of a Python plug-in's op are checked. Private.
#pragma once

#include <functional>

#include <gradcheck/suite/instance.hpp>

namespace gradcheck::detail {

struct Delegate {
  /// Fills in a blank result.
  std::function<Result(const GradientTestCase&, const Instance&, Result blank)> check;
};

}  // namespace gradcheck::detail
