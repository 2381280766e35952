#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/plan/flat_inputs.hpp>
#include <gradcheck/engine/plan/gradient_plan.hpp>
#include <gradcheck/engine/plan/long_sums.hpp>
#include <gradcheck/engine/plan/mean_over_seeds.hpp>
#include <gradcheck/engine/plan/quantised.hpp>
#include <gradcheck/engine/plan/redraws.hpp>
#include <gradcheck/engine/plan/varied_inputs.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

bool says_all(const std::optional<Diagnosis>& diagnosis) {
  return diagnosis &&
         (diagnosis->pattern == Pattern::AllZero || diagnosis->pattern == Pattern::IgnoresUpstream);
}

// Diagnoses each fault that is only the lack of one output's upstream gradient.
void name_ignored_upstream(Experiment& first, Judgements& judgements) {
  const Signature& signature = first.point().signature;
  if (std::ranges::count_if(signature.outputs, is_float, &Slot::dtype) < 2) return;
  for (std::size_t output = 0; output < signature.outputs.size(); ++output) {
    const Slot& slot = signature.outputs[output];
    if (!is_float(slot.dtype)) continue;
    CasePoint point = first.point();
    point.upstream = first.upstream();
    point.upstream[output] = Tensor(slot.dtype, slot.shape);
    const std::vector<Tensor> gradients = first.kernels().gradients(point.upstream);
    std::optional<Verdict> without;
    for (Judgement& judgement : judgements) {
      if (!judgement.fault || says_all(judgement.fault->diagnosis)) continue;
      const auto input = std::ranges::find(signature.inputs, judgement.fault->tensor, &Slot::name) -
                         signature.inputs.begin();
      if (gradients[input] != first.gradients()[input]) continue;
      if (!without) without = verdict_of(Experiment(first, point).judge(gradients));
      if (without != Verdict::Pass) break;
      judgement.fault->diagnosis = {Pattern::IgnoresUpstream,
                                    "independent of the upstream gradient of " + slot.name};
    }
  }
}

// Whether the forward kernel is wrong, and the gradients are its own. They must pass at a
// resolution that would have shown the faults.
bool matches_own_forward(Experiment& first, const Judgements& judgements) {
  CasePoint point = first.point();
  const OpDefinition& op = OpDefinition::of(point.signature.op);
  const bool has_reference =
      op.reference_in_double || op.complex_reference_in_double || op.reference_kernel;
  if (!has_reference || op.surrogate || first.first_run().outputs().empty() ||
      !point.signature.op.forward(point.signature.dtype, first.kernels().device()) ||
      !has_fault(first.judge_outputs()))
    return false;
  point.upstream = first.upstream();
  point.signature.op = without_reference(point.signature.op);
  const Judgements own = Experiment(point, first.kernels().device(), first.config(), first.budget())
                             .judge(first.gradients());
  if (verdict_of(own) != Verdict::Pass) return false;
  const double resolution =
      std::ranges::max(own, {}, &Judgement::resolution).resolution.value_or(0);
  return std::ranges::all_of(judgements, [&](const Judgement& judgement) {
    if (!judgement.fault || judgement.fault->worst.empty()) return true;
    const WrongElement& worst = judgement.fault->worst.front();
    return std::abs(worst.actual - worst.expected) >
           resolution * reference_size(judgement.typical, std::abs(worst.expected));
  });
}

// A declaration's budget covers any smaller error too, but 8 bits leave one of 2^-8 somewhere.
bool looks_quantised(const Judgement& judgement) {
  if (!judgement.fault) return judgement.verdict > Verdict::Pass;
  // What changes from run to run is rough too.
  if (judgement.fault->diagnosis && judgement.fault->diagnosis->pattern == Pattern::Race)
    return false;
  return std::ranges::any_of(judgement.fault->worst, [&](const WrongElement& each) {
    return std::abs(each.actual - each.expected) > 0x1p-8 * judgement.typical;
  });
}

// Nothing if no input is constant, or the op cannot be judged at other values.
std::optional<Judgements> check_varied_twin(Experiment& first) {
  CasePoint point = first.point();
  const std::vector<std::string> names = vary_constant_inputs(point);
  if (names.empty()) return std::nullopt;
  Experiment twin(first, point);
  Judgements judgements;
  try {
    twin.run();
    judgements = twin.judge_gradients();
  } catch (const OpFailure&) {
    return std::nullopt;
  } catch (const Undecidable&) {
    return std::nullopt;
  }
  const bool is_decided = verdict_of(judgements) == Verdict::Pass;
  if (!has_fault(judgements)) judgements = check_long_sums(twin);
  if (has_fault(judgements)) return explained(judgements, Reason::VariedInputs, join(names, ", "));
  return is_decided ? std::optional(judgements) : std::nullopt;
}

// For a fault or a doubt at the case's own values. It stands, whatever becomes of these runs.
Judgements with_cause(Experiment& first, Judgements judgements) {
  const OpDefinition& op = OpDefinition::of(first.point().signature.op);
  try {
    if (has_fault(judgements)) name_ignored_upstream(first, judgements);
    if (!op.surrogate) {
      if (const std::vector<std::string> names = flat_inputs(first, false); !names.empty())
        return explained(judgements, Reason::FlatFunction, join(names, ", "));
    }
    if (std::ranges::any_of(judgements, looks_quantised)) {
      if (const std::optional<std::string> declaration = fitting_declaration(first))
        return explained(judgements, Reason::UndeclaredQuantisation, *declaration);
    }
    if (has_fault(judgements) && matches_own_forward(first, judgements))
      return explained(judgements, Reason::MatchesOwnForward, "");
  } catch (const OpFailure&) {
    return judgements;
  } catch (const Undecidable&) {
    return judgements;
  } catch (const OutOfTime&) {
    return judgements;
  }
  return judgements;
}

// The gradients that such a kernel means to give are those of a function that does not round.
void require_unrounded_truth(Experiment& first) {
  const OpDefinition& op = OpDefinition::of(first.point().signature.op);
  if (op.surrogate || !(op.quantised || op.rounds_stochastically)) return;
  if (!first.kernels().has_precise_values() || !flat_inputs(first, true).empty()) {
    throw Undecidable(
        Reason::NoTruth,
        "to difference but a function that rounds, whose slope is zero almost everywhere; "
        "give a reference or a surrogate that does not");
  }
}

// Single terms of long sums, values that are not constant, and a bias that one draw cannot show.
Judgements check_further(Experiment& first, Judgements judgements) {
  try {
    std::optional<Judgements> further = check_varied_twin(first);
    if (!further) further = check_long_sums(first);
    if (has_fault(*further)) return *further;
    append(judgements, *further);
  } catch (const Undecidable& reason) {
    if (reason.reason() != Reason::EvaluationsSpent) throw;
    judgements.push_back(
        {Verdict::Skipped, "max_evaluations left too few to try single terms of long sums"});
  }
  if (verdict_of(judgements) != Verdict::Pass) return judgements;
  const Judgements biases = find_bias_over_draws(first);
  return biases.empty() ? judgements : biases;
}

Judgements check_at_any_resolution(Experiment& first) {
  const OpDefinition& op = OpDefinition::of(first.point().signature.op);
  require_unrounded_truth(first);
  Judgements judgements = first.judge_gradients();
  const std::optional<PreciseForward>& truth = first.kernels().truth();
  const GradientCheckConfig& config = first.config();
  // Long steps and a fixed tolerance are both too coarse to show more.
  if (!truth || truth->is_coarse() || config.rtol || config.atol) return judgements;
  if (has_reason(judgements, Reason::RoundedChoices)) return judgements;
  if (op.quantised) {
    judgements = check_quantised(first, judgements);
  } else {
    if (verdict_of(judgements) > Verdict::Pass) judgements = with_cause(first, judgements);
    if (has_fault(judgements) || op.has_passed) return judgements;
    judgements = check_further(first, judgements);
  }
  if (verdict_of(judgements) != Verdict::Pass) return judgements;
  if (op.rounds_stochastically) {
    const Judgements of_mean = check_mean_over_seeds(first);
    if (has_fault(of_mean)) return of_mean;
    append(judgements, of_mean);
  }
  if (op.surrogate) judgements.push_back({Verdict::Pass, "the true slopes are the surrogate's"});
  return judgements;
}

}  // namespace

Judgements check_gradients(Experiment& first) {
  return within_max_resolution(check_at_any_resolution(first), first.config());
}

}  // namespace gradcheck::detail
