// The values that an op's kernels are checked at. Private.
#pragma once

#include <cstdint>
#include <vector>

#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// How values were made to suit the op's quantised arithmetic. See plan/exact_values.hpp.
enum class QuantiserFit : std::uint8_t { None, Exact, BetweenLevels };

struct CasePoint {
  /// Fresh values for an input, from its domain.
  Tensor draw_input(int input, Random source) const;
  /// One per output. Zeros for an integer output.
  std::vector<Tensor> draw_upstream(Random source) const;

  /// The case at another seed. Given inputs move by up to 16 roundings, which keeps their ties.
  CasePoint redrawn(std::uint64_t seed) const;

  Signature signature;
  Random random;
  std::vector<Tensor> inputs{};
  std::vector<Tensor> upstream{};
  /// The others were drawn.
  std::vector<int> given_inputs{};
  bool upstream_is_given = false;
  QuantiserFit quantiser_fit = QuantiserFit::None;
  /// The size of the smallest tensor that lies between the levels.
  Index spread_size = 0;
  /// The unit roundoff of a narrower dtype that a quantised op was seen to give its results in.
  double product_unit = 0;
};

}  // namespace gradcheck::detail
