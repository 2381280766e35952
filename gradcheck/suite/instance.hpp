// A case with its tensors drawn. Private.
#pragma once

#include <gradcheck/engine/case_point.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

struct Instance : CasePoint {
  /// Throws an Error that names the op if the case does not fit it, or does not fit in memory.
  static Instance of(const GradientTestCase& test_case);

 private:
  void take_inputs(const GradientTestCase& test_case);
  void take_upstream(const GradientTestCase& test_case);
};

}  // namespace gradcheck::detail
