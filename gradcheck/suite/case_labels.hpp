// What can be said of a case without running it. Private.
#pragma once

#include <vector>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

struct CaseLabels {
  /// The C++ of a case spells out no longer tensor.
  static constexpr Index kLongestLiteral = 16;

  /// The given device, or else each one that has a kernel, or else the CPU.
  static std::vector<Device> devices(const GradientTestCase& test_case);
  /// A result that names the case, and has no verdict yet.
  static Result blank_result(const GradientTestCase& test_case, Device device);
};

}  // namespace gradcheck::detail
