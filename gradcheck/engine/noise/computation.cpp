#include <cmath>

#include <gradcheck/engine/noise/computation.hpp>
#include <gradcheck/engine/policy.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

// The share by which one quantisation shrinks values from a bell curve, as measured on emulated
// layers. An MX scale that is rounded down clips the largest of them.
double shrinkage(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::FP8) return 0.002;
  if (arithmetic == Arithmetic::MXFP8) return 0.0045;
  if (arithmetic == Arithmetic::NVFP4) return 0.006;
  return arithmetic == Arithmetic::MXFP4 ? 0.028 : 0;
}

}  // namespace

const Levels& Levels::of(const Op& op) {
  // The largest e4m3 and the largest e5m2 are both 7 times a power of two. Halves of it are exact
  // for any other largest value too, such as the 240 of e4m3fnuz.
  static constexpr Levels kFp8{0x1p-4, {1.75, 1.75, 3.5, 3.5, 7}, 448 * 0x1p6, 57344 * 0x1p14, 32};
  static constexpr Levels kMxfp4{0x1p-2, {1, 2, 3, 4, 6}, 12, 12, 32};
  static constexpr Levels kNvfp4{0x1p-2, {1, 2, 3, 4, 6}, 12, 12, 16};
  // A step is 1/127 of the largest value, which may be 8 times a typical one. No values are exact
  // under two scales, nor for all of the divisors 127, 127.5 and 128 that are in use.
  static constexpr Levels kInt8{0x1p-5, {22, 46, 74, 102, 127}, 32, 32, 32, 0x1p-7, true};
  const Arithmetic arithmetic = OpDefinition::of(op).arithmetic.value();
  if (arithmetic == Arithmetic::Int8) return kInt8;
  if (arithmetic == Arithmetic::NVFP4) return kNvfp4;
  return arithmetic == Arithmetic::MXFP4 ? kMxfp4 : kFp8;
}

Computation Computation::of(const CasePoint& point) {
  const OpDefinition& op = OpDefinition::of(point.signature.op);
  Computation computation{.unit = arithmetic_unit(point.signature.op),
                          .is_stochastic = op.rounds_stochastically};
  if (!op.quantised) return computation;
  const Levels& levels = Levels::of(point.signature.op);
  if (point.quantiser_fit == QuantiserFit::Exact)
    return computation.at_least(std::max(levels.unit_at_codes, point.product_unit));
  computation.is_quantised = true;
  // At random, the rms error is the root of 2 times that of rounding to nearest.
  computation.unit = (op.rounds_stochastically ? 1.5 : 1) * levels.unit;
  computation.bias = HUGE_VAL;
  if (point.quantiser_fit == QuantiserFit::BetweenLevels) {
    const double of_rounding =
        op.quantised == Quantised::Operands
            ? kPolicy.operand_bias * levels.unit * levels.unit
            : kPolicy.chained_quantisations * shrinkage(op.arithmetic.value());
    computation.bias = levels.least_bias() + of_rounding +
                       kPolicy.shared_quantised_bias * levels.unit /
                           std::sqrt(static_cast<double>(point.spread_size));
  }
  return computation;
}

double arithmetic_unit(const Op& op) {
  const std::optional<Arithmetic> arithmetic = OpDefinition::of(op).arithmetic;
  if (!arithmetic || OpDefinition::of(op).quantised) return 0;
  // TF32 has the significand of f16.
  return float_format(*arithmetic == Arithmetic::TF32 ? DType::F16
                                                      : parse_dtype(to_string(*arithmetic)))
      .unit_roundoff;
}

}  // namespace gradcheck::detail
