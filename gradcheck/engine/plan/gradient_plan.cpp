#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/plan/gradient_plan.hpp>
#include <gradcheck/engine/plan/redraws.hpp>
#include <gradcheck/engine/plan/sparse_upstream.hpp>
#include <gradcheck/engine/plan/varied_inputs.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

bool has_fault(const Judgements& judgements) { return verdict_of(judgements) == Verdict::Fail; }

// Says where the faults showed, which is not at the values that the reader knows.
Judgements found_by(Judgements judgements, Reason reason, const std::string& detail) {
  judgements.insert(judgements.begin(), Judgement::inconclusive(reason, detail))->verdict =
      Verdict::Fail;
  return judgements;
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
      if (!judgement.fault || judgement.fault->diagnosis) continue;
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

// For an experiment that was judged. Gives what stands in the way of a pass, and remarks.
Judgements check_long_sums(Experiment& dense) {
  const Signature& signature = dense.point().signature;
  const std::vector<SparseUpstream> plan =
      plan_sparse_upstreams(signature, dense.check().findings());
  Judgements found;
  for (const SparseUpstream& sparse : plan) {
    CasePoint point = dense.point();
    point.upstream = sparse.draw(point);
    point.upstream_is_given = false;
    if (largest_magnitude(point.upstream) == 0) continue;
    Experiment experiment(dense, point);
    experiment.run();
    const Judgements judgements = experiment.judge_gradients(sparse.focus);
    const Slot& output = signature.outputs[sparse.output];
    const Index length = sparse.lane_length(output.shape);
    const std::string share = fmt::format(
        "{} in each {} of {}", count_of(sparse.kept, "nonzero element"), length, output.name);
    if (has_fault(judgements)) return found_by(judgements, Reason::SparseUpstream, share);
    for (Judgement judgement : judgements) {
      if (judgement.reason == Reason::EvaluationsSpent && dense.config().max_evaluations)
        throw Undecidable(Reason::EvaluationsSpent);
      if (judgement.verdict != Verdict::Inconclusive) continue;
      // Where the dtype cannot hold a single term, and nothing was seen to be off, the dense one's
      // resolution stands.
      if (judgement.reason == Reason::CoarseDtype ||
          judgement.reason == Reason::CoarseDifferences ||
          judgement.reason == Reason::RoundedValues)
        judgement = {.verdict = Verdict::Skipped,
                     .message = "single terms are lost in rounding",
                     .label = judgement.label};
      judgement.message.insert(0, "with an upstream gradient that has " + share + ", ");
      found.push_back(std::move(judgement));
    }
    const auto covers_more = [&](const SparseUpstream& other) {
      return other.output == sparse.output && other.is_summed == sparse.is_summed &&
             other.kept > sparse.kept;
    };
    if (const Index covered = sparse.places_covered(output.shape);
        covered < length && std::ranges::none_of(plan, covers_more)) {
      found.push_back({Verdict::Pass,
                       fmt::format("single terms of the sums over {} were tried at {} of {} places",
                                   output.name, covered, length)});
    }
  }
  return found;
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
  if (has_fault(judgements)) return found_by(judgements, Reason::VariedInputs, join(names, ", "));
  return is_decided ? std::optional(judgements) : std::nullopt;
}

}  // namespace

Judgements check_gradients(Experiment& first) {
  Judgements judgements = first.judge_gradients();
  const std::optional<PreciseForward>& truth = first.kernels().truth();
  const GradientCheckConfig& config = first.config();
  // Long steps and a fixed tolerance are both too coarse to show more.
  if (!truth || truth->is_coarse() || config.rtol || config.atol) return judgements;
  if (has_reason(judgements, Reason::RoundedChoices)) return judgements;
  try {
    if (has_fault(judgements)) {
      name_ignored_upstream(first, judgements);
      return judgements;
    }
    if (OpDefinition::of(first.point().signature.op).has_passed) return judgements;
    std::optional<Judgements> further = check_varied_twin(first);
    if (!further) further = check_long_sums(first);
    if (has_fault(*further)) return *further;
    judgements.insert(judgements.end(), further->begin(), further->end());
  } catch (const OpFailure&) {
    if (!has_fault(judgements)) throw;  // A diagnosis must not cost the verdict.
  } catch (const Undecidable& reason) {
    if (has_fault(judgements)) return judgements;
    if (reason.reason() != Reason::EvaluationsSpent) throw;
    judgements.push_back(
        {Verdict::Skipped, "max_evaluations left too few to try single terms of long sums"});
  }
  if (verdict_of(judgements) != Verdict::Pass) return judgements;
  const Judgements biases = find_bias_over_draws(first);
  return biases.empty() ? judgements : biases;
}

}  // namespace gradcheck::detail
