// Backward kernels that round as shipping ones do: f32 arithmetic, a fast exp and rsqrt, and long
// sums in one of several ways. Each can have one of the faults that tiled kernels have.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <gradcheck/op/op.hpp>

namespace gradcheck::testing::faults {

enum class Summation : std::uint8_t {
  InOrder,
  Tree,
  RoundedProducts,  ///< Each term is rounded to the precision of the case's dtype.
  SplitK,           ///< So is each of 8 partial sums.
};
std::vector<Summation> summations();
std::string to_string(Summation summation);

/// The first three are in every sum of over 1,024 terms. An op has those of the rest that fit it.
enum class SumFault : std::uint8_t {
  None,
  DroppedTail,          ///< The last 8 terms.
  DroppedRow,           ///< The last term.
  DoubledRow,           ///< The one at which a second tile of 1,024 starts.
  Unweighted,           ///< A factor is left out of each term.
  WrongDivisor,         ///< A mean is over the padded length.
  NeighboursStatistic,  ///< Every row but the first takes a sum or a saved value from the one
                        ///< before.
};
std::string to_string(SumFault fault);

/// The catalogue's op of this name, or "bias", with such kernels. Those in f64 are exact and right.
/// Softmaxes, attention, tanh and sigmoid read their rounded outputs.
Op shipping_op(const std::string& name, Summation summation, SumFault fault = SumFault::None);
std::vector<std::string> shipping_op_names();

}  // namespace gradcheck::testing::faults
