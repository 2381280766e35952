#include <algorithm>
#include <cmath>
#include <utility>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/footprint.hpp>
#include <gradcheck/engine/misshapen_gradient.hpp>
#include <gradcheck/engine/plan/experiment.hpp>
#include <gradcheck/engine/plan/loss_scale.hpp>
#include <gradcheck/engine/plan/seeded_runs.hpp>
#include <gradcheck/engine/truth/choices.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {

Experiment::Experiment(const CasePoint& point, Device device, const GradientCheckConfig& config,
                       EvaluationBudget& budget)
    : point_(point),
      config_(config),
      budget_(budget),
      kernels_(point.signature, device, point.inputs, budget) {}

Experiment::Experiment(const Experiment& other, const CasePoint& point)
    : Experiment(point, other.kernels_.device(), other.config_, other.budget_) {
  if (!other.has_compared_choices_ || point.inputs != other.point_.inputs) return;
  has_compared_choices_ = true;
  if (other.true_point_) take_truth_at(other.true_point_->inputs);
}

void Experiment::take_truth_at(std::optional<std::vector<Tensor>> inputs) {
  check_.reset();
  true_point_.reset();
  kernels_ = kernels_.with_truth_at(inputs.value_or(point_.inputs));
  if (inputs) true_point_ = {point_.signature, point_.random, std::move(*inputs)};
}

std::string Experiment::run(bool is_rerun) {
  KernelPoint first = kernels_.point();
  first.is_rerun = is_rerun;
  const auto watch = is_rerun ? KernelRun::Watch::Off : KernelRun::Watch::On;
  run_ = KernelRun(first, upstream(), watch);
  if (!kernels_.has_backward()) return "";
  int exponent = 0;
  if (!point_.upstream_is_given) {
    exponent = overflow_exponent(run_.gradients(), [&](int trial) {
      return KernelRun(kernels_.point(), times_power_of_two(upstream(), trial),
                       KernelRun::Watch::Off);
    });
    if (exponent == 0) exponent = loss_scale_exponent(run_.gradients());
  }
  if (exponent != 0) {
    scaled_upstream_ = times_power_of_two(upstream(), exponent);
    run_ = KernelRun(kernels_.point(), upstream(), watch);
  }
  if (point_.quantiser_fit == QuantiserFit::Exact && Computation::of(point_).is_stochastic)
    run_ = KernelRun(median_over_seeds(kernels_, upstream()));
  output_overflows_ = overflow_spoils_gradients();
  if (exponent == 0) return "";
  return fmt::format("upstream gradient {} {}", exponent > 0 ? "times" : "divided by",
                     1 << std::abs(exponent));
}

// A kernel that computes from an infinite output, as exp's does, is not to blame for the result.
bool Experiment::overflow_spoils_gradients() const {
  if (are_finite(run_.outputs()) || !kernels_.has_precise_values()) return false;
  const KernelResults& results = run_.on_host();
  const double* truth = kernels_.true_results().data();
  std::vector<Tensor> saturated;
  bool is_infinite = false;
  for (const Tensor& output : results.outputs) {
    std::vector<double> values = output.values();
    for (double& value : values) {
      const double exact = *truth++;
      if (!std::isinf(value) || !std::isinf(round_to(output.dtype(), exact))) continue;
      is_infinite = true;
      if (std::isfinite(exact)) value = std::copysign(float_format(output.dtype()).largest, value);
    }
    saturated.emplace_back(output.dtype(), output.shape(), values);
  }
  if (!is_infinite || !are_finite(run_.gradients())) return is_infinite;
  saturated.insert(saturated.end(), results.saved.begin(), results.saved.end());
  const std::vector<Tensor> others = kernels_.run(upstream(), {.stored = saturated}).gradients;
  return others != results.gradients && kernels_.run(upstream()).gradients == results.gradients;
}

void Experiment::require_gradients() const {
  if (!kernels_.has_backward()) throw NoBackward();
  kernels_.require_well_shaped(run_.gradients());
  if (output_overflows_) throw Undecidable(Reason::OutputOverflows);
}

const std::vector<Tensor>& Experiment::gradients() const {
  require_gradients();
  return run_.gradients_on_host();
}

PointCheck& Experiment::check() {
  if (!check_) {
    check_.emplace(true_point_ ? *true_point_ : point_, kernels_.truth(),
                   first_probe_device(point_.signature, config_, kernels_.device()), upstream(),
                   config_, budget_);
    if (must_examine_) check_->forgo_joint_check();
  }
  return *check_;
}

PointCheck& Experiment::examined() {
  if (const auto why = why_too_large(point_.signature, config_,
                                     probe_device().value_or(Device::cpu()), Work::Examination))
    throw Undecidable(Reason::TooLarge, *why);
  must_examine_ = true;
  if (check().forgo_joint_check()) judge_gradients();
  return check();
}

Judgements Experiment::following_choices(const std::function<Judgements()>& judge) {
  Judgements judgements = judge();
  // Quantised outputs are too rough to show a choice.
  const bool may_show_choices = !run_.outputs().empty() && !Computation::of(point_).is_quantised;
  if (verdict_of(judgements) <= Verdict::Pass || !may_show_choices ||
      has_reason(judgements, Reason::TooLarge) || std::exchange(has_compared_choices_, true))
    return judgements;
  std::optional<std::vector<Tensor>> inputs = inputs_with_same_choices(
      kernels_, run_.on_host().outputs, config_, budget_, point_.random.stream("choices"));
  if (!inputs) return judgements;
  take_truth_at(std::move(inputs));
  Judgements again = judge();
  // The moves also part ties, at which a mix of the pieces was valid.
  if (verdict_of(again) > verdict_of(judgements) &&
      !has_reason(judgements, Reason::RoundedChoices)) {
    take_truth_at(std::nullopt);
    return judge();
  }
  again.push_back({Verdict::Skipped,
                   "rounding led the forward kernel to other choices, so the truth was taken at "
                   "nearby inputs that lead to the same"});
  return again;
}

Judgements Experiment::judge(const Gradients& gradients, const Focus& focus) {
  return following_choices([&] {
    Roundings roundings(kernels_, upstream(), point_.random);
    if (!focus.empty()) roundings.allow_for_narrow_terms();
    KernelAnswers answers(kernels_, upstream(), point_.random);
    return check().check(gradients, &roundings, &answers, focus);
  });
}

Judgements Experiment::judge_outputs() {
  if (!OpDefinition::of(point_.signature.op).surrogate) return judge_values();
  CasePoint plain = point_;
  plain.signature.op =
      OpDefinition::changed(plain.signature.op, [](OpDefinition& op) { op.surrogate.reset(); });
  Experiment experiment(plain, kernels_.device(), config_, budget_);
  experiment.run_ = KernelRun(run_.on_host());
  return experiment.judge_values();
}

Judgements Experiment::judge_values() {
  if (check().are_plainly_right(run_.outputs())) return {{Verdict::Pass}};
  const auto judge_by = [&](Experiment& truth) {
    Roundings roundings = Roundings::of_outputs(truth.kernels_, upstream(), point_.random);
    return truth.check().check_outputs(run_.on_host().outputs, roundings);
  };
  Judgements judgements = following_choices([&] { return judge_by(*this); });
  if (!true_point_ || verdict_of(judgements) <= Verdict::Pass) return judgements;
  // A steep slope can look like a choice. Outputs that are right at the given inputs are right.
  Experiment unmoved(point_, kernels_.device(), config_, budget_);
  Judgements at_given = judge_by(unmoved);
  return verdict_of(at_given) == Verdict::Pass ? at_given : judgements;
}

Judgements Experiment::judge_gradients(const Focus& focus) {
  require_gradients();
  Judgements judgements = judge(Gradients(run_), focus);
  if (verdict_of(judgements) != Verdict::Inconclusive || !point_.upstream_is_given)
    return judgements;
  return judge_at_loss_scale().value_or(judgements);
}

// For gradients that underflow at a given upstream gradient: judges those at a larger one, and
// compares the two. Nothing unless both agree.
std::optional<Judgements> Experiment::judge_at_loss_scale() {
  const int exponent = loss_scale_exponent(run_.gradients());
  if (exponent == 0) return std::nullopt;
  CasePoint larger = point_;
  larger.upstream = times_power_of_two(upstream(), exponent);
  if (!are_finite(views_of(larger.upstream))) return std::nullopt;
  const std::vector<Tensor> gradients = kernels_.gradients(larger.upstream);
  Judgements judgements = Experiment(*this, larger).judge(gradients);
  if (verdict_of(judgements) != Verdict::Pass) return std::nullopt;
  for (int input = 0; input < std::ssize(gradients); ++input) {
    for (Index i = 0; i < gradients[input].size(); ++i) {
      const double expected = std::ldexp(gradients[input].at(i), -exponent);
      // A quarter of the budget is one subnormal step.
      if (!(std::abs(run_.gradients_on_host()[input].at(i) - expected) <=
            check().budget(input, i, expected).passing / 4))
        return std::nullopt;
    }
  }
  for (Judgement& judgement : judgements) judgement.message.clear();
  judgements.push_back(
      {Verdict::Pass,
       fmt::format("most of the gradient underflows, so it was judged with the upstream gradient "
                   "times {}, and compared with that",
                   1 << exponent)});
  return judgements;
}

}  // namespace gradcheck::detail
