#include <algorithm>
#include <cmath>
#include <set>

#include <gradcheck/engine/footprint.hpp>
#include <gradcheck/engine/noise/effect.hpp>
#include <gradcheck/engine/plan/joint_check.hpp>
#include <gradcheck/engine/plan/plain_comparison.hpp>
#include <gradcheck/engine/plan/redraws.hpp>
#include <gradcheck/engine/plan/sparse_upstream.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/certified.hpp>
#include <gradcheck/engine/truth/structure.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Smaller gradients cost little to examine one by one, which tells more about them.
constexpr Index kFewInputs = 4;
constexpr Index kSmallInF64 = 512;
constexpr Index kSmall = Index{1} << 16;
// What a config must leave, so that the joint check takes little from the examination.
constexpr Index kLeastEvaluations = 128;
// The error of the differences in f64 budgets: about what probes of single rows reach.
constexpr double kCoarsestInF64 = 16;
// Fewer outputs than this make no such blocks.
constexpr Index kFewOutputs = 64;
constexpr double kCoarsestWithoutBlocks = 64;

constexpr Index kSignDraws = 16;

using Findings = std::map<int, InputFindings>;
using Lines = std::shared_ptr<const JointLines>;

bool leaves_the_way_open(const GradientCheckConfig& config) {
  return !config.step && config.stencil == Stencil::Automatic &&
         config.precision != Precision::Real && !config.rtol && !config.atol &&
         config.groups < kPolicy.least_groups &&
         config.max_evaluations.value_or(kLeastEvaluations) >= kLeastEvaluations;
}

class Attempt {
 public:
  /// `claimed` are the gradients that the lines test: the kernel's own in f64, and else those of
  /// the f64 backward.
  Attempt(const JointCheck& check, const Views& gradients, Views claimed, bool is_f64)
      : check_(check), gradients_(gradients), claimed_(std::move(claimed)), is_f64_(is_f64) {}

  Findings along_new_lines(Oracle& oracle, const std::vector<int>& inputs) {
    findings_.clear();
    // The examination meets the same trouble, and reports it.
    try {
      oracle.in_double();
      if (oracle.has_infinities() || oracle.problem().weighted_outputs == 0) return {};
      oracle.compare_with_real_if_small();
      walk(oracle, claims_of(oracle.problem().executor, inputs));
    } catch (const OpFailure&) {
      return {};
    } catch (const Undecidable&) {
      return {};
    }
    return findings_;
  }

  Findings along_known_lines(const std::vector<int>& inputs) {
    std::set<Lines> known;
    for (const int input : inputs) known.insert(check_.focus.at(input).lines);
    for (const Lines& lines : known) {
      const std::vector<int> moved = lines->inputs();
      const JointClaims claims = claims_of(lines->executor(), moved);
      if (claims.size() < moved.size()) continue;
      for (const auto& [input, fit] :
           lines->fit(lines->executor().read(views_of(check_.upstream)), claims)) {
        if (check_.focus.contains(input) && check_.focus.at(input).lines == lines)
          judge(input, claims.at(input), fit);
      }
      lines->executor().release_spares();
    }
    return findings_;
  }

 private:
  bool is_sparse() const { return !check_.focus.empty(); }

  double coarsest_error(const ErrorModel& model, bool may_examine) const {
    if (!may_examine) return model.coarsest_resolution() / 8;
    const Signature& signature = check_.point.signature;
    const bool has_blocks = total_size(signature.outputs) >= kFewOutputs;
    if (is_f64_)
      return (has_blocks ? kCoarsestInF64 : kCoarsestWithoutBlocks) * model.relative_budget();
    // An examination would allow that much for the sums behind a reduced output.
    const double of_sums =
        model.rule().accumulation(static_cast<Index>(longest_input_axis(signature)));
    return std::max(model.relative_budget() / 8, has_blocks ? 0 : of_sums);
  }

  // A gradient of zeros gives no size to measure an error by. Lines that moved its input need it
  // all the same.
  JointClaims claims_of(const Executor& executor, const std::vector<int>& inputs) const {
    // Where no examination fits in memory, a coarser pass is better than none.
    const bool may_examine =
        !why_too_large(check_.point.signature, check_.config, executor.device(), Work::Examination);
    JointClaims claims;
    for (const int input : inputs) {
      if (!are_finite({&claimed_[input], 1})) continue;
      const DeviceArray<double> gradient = executor.read({&claimed_[input], 1});
      const double typical =
          std::min(root_mean_square(gradient),
                   (is_sparse() ? kPolicy.sparse_bulk_share : 1) * bulk_magnitude(gradient));
      if (typical > 0 || is_sparse())
        claims[input] = {gradient, typical, coarsest_error(check_.models[input], may_examine)};
    }
    return claims;
  }

  // One wrong gradient contradicts all that moved with it, so many are tried again in halves.
  void walk(Oracle& oracle, const JointClaims& claims) {
    if (claims.empty()) return;
    const double tolerance =
        is_f64_ ? check_.models[claims.begin()->first].relative_budget() : kCertifiedAccuracy;
    const auto lines = std::make_shared<const JointLines>(oracle, claims, tolerance);
    JointClaims contradicted;
    for (const auto& [input, fit] : lines->fit(oracle.problem().upstream, claims)) {
      if (fit.kind == JointFit::Kind::Contradicted) contradicted[input] = claims.at(input);
      if (judge(input, claims.at(input), fit) && !is_f64_)
        find_sums(oracle, input, claims.at(input), lines);
    }
    if (std::ssize(contradicted) <= kFewInputs) return;
    const auto middle = std::next(contradicted.begin(), std::ssize(contradicted) / 2);
    walk(oracle, {contradicted.begin(), middle});
    walk(oracle, {middle, contradicted.end()});
  }

  /// Tells whether it passes.
  bool judge(int input, const JointClaim& claim, const JointFit& fit) {
    if (fit.kind != JointFit::Kind::Confirmed) return false;
    ErrorModel model = check_.models[input];
    model.set_scale({.typical = claim.typical});
    const double largest = std::max(claim.typical, quantile(claim.gradient, 1));
    const double resolution =
        model.relative_budget() * largest / reference_size(claim.typical, largest) +
        (is_f64_ ? 1 : 2) * fit.error;
    if (claim.typical < model.format().smallest_normal || resolution > model.coarsest_resolution())
      return false;
    const std::optional<double> used =
        is_f64_ ? fit.tolerance_used : compare(input, claim, fit, model);
    if (!used) return false;
    findings_[input] = {{.verdict = Verdict::Pass,
                         .message = is_f64_ ? "" : kCertifiedRemark,
                         .resolution = resolution,
                         .budget_used = used,
                         .typical = claim.typical}};
    check_.models[input] = std::move(model);
    return true;
  }

  std::optional<double> compare(int input, const JointClaim& claim, const JointFit& fit,
                                const ErrorModel& model) const {
    if (!are_finite({&gradients_[input], 1})) return std::nullopt;
    const Executor& executor = claim.gradient.executor();
    PlainComparison comparison{.shape = gradients_[input].shape(),
                               .kernel = executor.read({&gradients_[input], 1}),
                               .truth = claim.gradient,
                               .truth_error = fit.error * claim.typical,
                               .model = model,
                               .is_sparse = is_sparse(),
                               .may_be_redrawn = !is_sparse() && may_be_redrawn(check_.point),
                               .random = check_.point.random.stream("plain").stream(input)};
    PlainComparison::Outcome outcome = comparison.outcome();
    if (!is_sparse() || !outcome.may_need_terms) return outcome.budget_used;

    // The few terms that a sparse upstream gradient leaves may cancel throughout a lane. With
    // random signs upstream, an element's rms is their size.
    comparison.terms = executor.widen({&claimed_[input], 1});
    for (Index draw = 1; draw <= kSignDraws && outcome.may_need_terms; ++draw) {
      const std::optional<KernelRun> run = check_.answers->run_in_f64(draw);
      if (!run) return std::nullopt;
      const DeviceArray<double> other = executor.read({&run->gradients()[input], 1});
      executor.for_each(other.size(), pass::AddToRms{other.data(), static_cast<double>(draw),
                                                     claim.typical, comparison.terms.data()});
      if (draw % 4 == 0) outcome = comparison.outcome();
    }
    return outcome.budget_used;
  }

  // What sparse upstream gradients are planned by, if the outputs are enough to call for any.
  void find_sums(Oracle& oracle, int input, const JointClaim& claim, const Lines& lines) {
    InputFindings& found = findings_[input];
    found.reach.lines = lines;
    const double resolution = found.judgement.resolution.value_or(1);
    if (!hides_terms(oracle.problem().output_count(), resolution)) return;
    found.term_count = count_moved_outputs(oracle, input, position_of_largest(claim.gradient));
    if (hides_terms(found.term_count, resolution))
      found.reach.structure.splits = find_splits(oracle, input);
  }

  const JointCheck& check_;
  const Views& gradients_;
  Views claimed_;
  bool is_f64_;
  Findings findings_;
};

}  // namespace

Findings JointCheck::pass(const std::vector<int>& inputs, const Views& gradients) const {
  if (!leaves_the_way_open(config) || point.signature.has_constraint() || site.truth().is_coarse())
    return {};
  const bool is_f64 =
      std::ranges::all_of(inputs, [&](int i) { return models[i].rule().unit == kF64Unit; });
  std::vector<int> suited;
  Index size = 0;
  for (const int input : inputs) {
    const ErrorModel& model = models[input];

    if (model.needs_real() || (!is_f64 && model.format().unit_roundoff == kF64Unit) ||
        (!focus.empty() && !focus.at(input).lines))
      continue;
    suited.push_back(input);
    size += gradients[input].size();
  }
  if (suited.empty() ||
      (focus.empty() && std::ssize(suited) <= kFewInputs && size < (is_f64 ? kSmallInF64 : kSmall)))
    return {};

  // Terms of one sign add up to more than their own size, which a typical element is measured by.
  // That only blunts the check, which is no loss after a pass.
  const bool may_be_coherent = point.upstream_is_given && total_size(point.signature.outputs) > 1 &&
                               !OpDefinition::of(point.signature.op).has_passed;
  if (!is_f64 && (answers == nullptr || answers->is_composed() || may_be_coherent)) return {};
  const std::optional<Views> claimed = is_f64 ? gradients : answers->in_f64();
  if (!claimed) return {};
  Attempt attempt(*this, gradients, *claimed, is_f64);
  if (!focus.empty()) return attempt.along_known_lines(suited);
  return site.run([&](Oracle& oracle) { return attempt.along_new_lines(oracle, suited); });
}

}  // namespace gradcheck::detail
