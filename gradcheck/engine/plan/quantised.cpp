#include <algorithm>
#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/engine/plan/long_sums.hpp>
#include <gradcheck/engine/plan/quantised.hpp>
#include <gradcheck/engine/plan/roughness.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

using Judge = std::function<Judgements(Experiment&)>;

Judgements judge_at(const Experiment& first, const CasePoint& point, const Judge& judge) {
  Experiment experiment(point, first.kernels().device(), first.config(), first.budget());
  experiment.run();
  return judge(experiment);
}

Judgements judge_dense(Experiment& experiment) {
  return allowing_for_kinks(experiment, experiment.judge_gradients());
}

// A kernel may turn its codes into 16 bits for the products, though its tensors are wider.
CasePoint with_product_unit(CasePoint point, const std::vector<Tensor>& results) {
  constexpr Index kLeastSize = 8;
  for (const Tensor& result : results) {
    if (!is_float(result.dtype()) || size_of(result.dtype()) <= 2 || result.size() < kLeastSize ||
        largest_magnitude(std::vector{result}) == 0)
      continue;
    for (const DType narrow : {DType::BF16, DType::F16}) {
      if (result.to(narrow).to(result.dtype()) == result)
        point.product_unit = std::max(point.product_unit, float_format(narrow).unit_roundoff);
    }
  }
  return point;
}

Judgements judge_dense_and_sparse(Experiment& experiment) {
  Judgements judgements = experiment.judge_gradients();
  if (has_fault(judgements)) return judgements;
  Judgements of_terms = check_long_sums(experiment);
  if (has_fault(of_terms)) return of_terms;
  append(judgements, of_terms);
  return judgements;
}

// Ends at the first draw that does not pass. `judge_terms` is for the first two.
Judgements judge_at_exact_values(const Experiment& first, const CasePoint& point,
                                 const Judge& judge, const Judge& judge_terms) {
  Judgements all;
  for (const Doubled doubled :
       {Doubled::Rows, Doubled::Columns, Doubled::SmallTiles, Doubled::LargeTiles}) {
    Judgements judgements = judge_at(first, held_exactly(point, doubled),
                                     doubled <= Doubled::Columns ? judge_terms : judge);
    if (verdict_of(judgements) > Verdict::Pass) {
      return explained(judgements, Reason::ExactValues,
                       to_string(OpDefinition::of(point.signature.op).arithmetic.value()));
    }
    // The remarks are those of the first draw again.
    for (Judgement& judgement : judgements) {
      if (doubled != Doubled::Rows) judgement.message.clear();
    }
    append(all, judgements);
  }
  return all;
}

// Exact values are rounded back to themselves after a small error, as that of a wrong divisor is.
// Such an error shows as a bias at values between the levels.
Judgements judge_at_fitted_values(const Experiment& first, const CasePoint& point,
                                  const Judge& judge, const Judge& judge_terms) {
  const bool are_exact = OpDefinition::of(point.signature.op).quantised == Quantised::Operands;
  Judgements judgements =
      are_exact ? judge_at_exact_values(first, point, judge, judge_terms) : Judgements();
  if (has_fault(judgements)) return judgements;
  for (const CasePoint& spread : between_levels(point)) {
    const Judgements of_bias = judge_at(first, spread, judge);
    if (has_fault(of_bias)) return explained(of_bias, Reason::SpreadValues, "");
    // Exact values give the resolution. A draw that got to none has not been tested for bias.
    const auto is_untested = [](const Judgement& each) {
      return each.verdict > Verdict::Pass && !each.resolution;
    };
    if (!are_exact || has_reason(of_bias, Reason::RoundingCrossesKink) ||
        std::ranges::any_of(of_bias, is_untested))
      append(judgements, of_bias);
  }
  return judgements;
}

// A fault at the case's own values may be no more than the format's short range.
Judgements allowing_for_range(const Experiment& first, const CasePoint& point,
                              Judgements judgements, const Judge& judge) {
  const auto is_finite = [](const Judgement& each) {
    return !each.fault || are_finite(each.fault->worst);
  };
  if (!has_fault(judgements) || !std::ranges::all_of(judgements, is_finite)) return judgements;
  const CasePoint flushed = within_range(point);
  if ((flushed.inputs == point.inputs && flushed.upstream == point.upstream) ||
      has_fault(judge_at(first, flushed, judge)))
    return judgements;
  return {Judgement::inconclusive(
      Reason::QuantiserRange, to_string(OpDefinition::of(point.signature.op).arithmetic.value()))};
}

}  // namespace

Judgements check_quantised(Experiment& first, Judgements coarse) {
  const CasePoint point = with_product_unit(first.point(), first.gradients());
  coarse = allowing_for_range(first, point, allowing_for_kinks(first, coarse), judge_dense);
  if (has_fault(coarse)) return coarse;
  const bool are_exact = OpDefinition::of(point.signature.op).quantised == Quantised::Operands;
  Judgements judgements = judge_at_fitted_values(first, point, judge_dense, judge_dense_and_sparse);
  if (has_fault(judgements)) return judgements;
  for (Judgement& judgement : coarse) {
    // Those values make up for a resolution that is too coarse, but for nothing else.
    if (judgement.verdict <= Verdict::Pass || judgement.resolution) {
      judgement = {.verdict = Verdict::Skipped,
                   .coarse_resolution = are_exact ? judgement.resolution : std::nullopt};
    }
  }
  append(judgements, coarse);
  if (!are_exact) {
    judgements.push_back(
        {Verdict::Pass,
         "intermediate values are quantised, so only a bias or a gross error shows"});
  }
  return judgements;
}

Judgements check_outputs(Experiment& first) {
  Judgements judgements = first.judge_outputs();
  if (!OpDefinition::of(first.point().signature.op).quantised || first.config().rtol ||
      first.config().atol)
    return judgements;
  CasePoint forward = with_product_unit(first.point(), first.first_run().on_host().outputs);
  forward.signature.op =
      OpDefinition::changed(forward.signature.op, [](OpDefinition& op) { op.backward.clear(); });
  judgements = allowing_for_range(first, forward, judgements, &Experiment::judge_outputs);
  if (has_fault(judgements)) return judgements;
  append(judgements, judge_at_fitted_values(first, forward, &Experiment::judge_outputs,
                                            &Experiment::judge_outputs));
  return judgements;
}

std::optional<std::string> fitting_declaration(Experiment& first) {
  struct Declaration {
    Arithmetic arithmetic;
    Quantised quantised;
    const char* names;
  };
  // From the strictest. Only exact values tell int8 from fp8.
  constexpr std::array kDeclarations{
      Declaration{Arithmetic::Int8, Quantised::Operands, "int8"},
      Declaration{Arithmetic::FP8, Quantised::Operands, "fp8 or mxfp8"},
      Declaration{Arithmetic::NVFP4, Quantised::Operands, "nvfp4 or mxfp4"},
      Declaration{Arithmetic::MXFP8, Quantised::Intermediates, "fp8, mxfp8 or int8"},
      Declaration{Arithmetic::MXFP4, Quantised::Intermediates, "nvfp4 or mxfp4"}};
  const Op& op = first.point().signature.op;
  if (!is_rough(first)) return std::nullopt;
  bool fits_8_bits = false;
  for (const auto& [arithmetic, quantised, names] : kDeclarations) {
    CasePoint point = with_product_unit(first.point(), first.gradients());
    point.signature.op = op.with_arithmetic(arithmetic, quantised);
    // A coarser format than the errors call for would only hide a fault.
    if (arithmetic == Arithmetic::MXFP4 && fits_8_bits) break;
    if (has_fault(judge_at(first, point, judge_dense))) continue;
    fits_8_bits = fits_8_bits || arithmetic == Arithmetic::FP8;
    if (verdict_of(judge_at_fitted_values(first, point, judge_dense, judge_dense)) != Verdict::Pass)
      continue;
    if (quantised == Quantised::Operands)
      return fmt::format("quantises its operands; if that is meant, declare the arithmetic {}",
                         names);
    return fmt::format(
        "rounds far more than its dtype does, as with a long sum in 16 bits; only if it is meant "
        "to quantise intermediates to {}, declare that and the arithmetic",
        names);
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
