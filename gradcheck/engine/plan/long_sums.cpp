#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/plan/long_sums.hpp>
#include <gradcheck/engine/plan/sparse_upstream.hpp>

namespace gradcheck::detail {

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
    if (has_fault(judgements)) return explained(judgements, Reason::SparseUpstream, share);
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

}  // namespace gradcheck::detail
