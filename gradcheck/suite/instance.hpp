// A case with its tensors drawn. Private.
#pragma once

#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

struct Instance {
  /// Throws an Error that names the op if the case does not fit it, or does not fit in memory.
  static Instance of(const GradientTestCase& test_case);

  /// The case at another seed. Given inputs move by up to 16 roundings, which keeps their ties.
  static Instance redrawn(const GradientTestCase& test_case, std::uint64_t seed);

  /// Whether to draw it again, where one draw cannot show a small bias.
  bool may_be_redrawn() const { return !upstream_is_given && !is_redrawn; }

  /// Fresh values for an input, from its domain.
  Tensor draw_input(int input, Random source) const;

  Signature signature;
  Random random;
  std::vector<Tensor> inputs{};
  /// One per output. Zeros for an integer output.
  std::vector<Tensor> upstream{};
  bool upstream_is_given = false;
  /// It stands in for the case at other values.
  bool is_redrawn = false;

 private:
  void take_inputs(const GradientTestCase& test_case);
  void take_upstream(const GradientTestCase& test_case);
};

}  // namespace gradcheck::detail
