#include <algorithm>
#include <ranges>
#include <utility>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/diagnosis.hpp>
#include <gradcheck/engine/footprint.hpp>
#include <gradcheck/engine/judge/output_check.hpp>
#include <gradcheck/engine/plan/joint_ties.hpp>
#include <gradcheck/engine/plan/noise_loop.hpp>
#include <gradcheck/engine/plan/point_check.hpp>
#include <gradcheck/engine/truth/constraints.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

std::string label_of(const Slot& input) { return "gradient of " + input.name; }

// Gives `work` one of `shares` equal parts of the evaluations that are left.
template <class Work>
auto within_share(Oracle& oracle, Index shares, const Work& work) {
  struct Restore {
    ~Restore() { budget.limit = limit; }
    EvaluationBudget& budget;
    Index limit;
  } const restore{oracle.budget(), oracle.budget().limit};
  EvaluationBudget& budget = restore.budget;
  const bool is_limited = oracle.config().max_evaluations.has_value();
  budget.limit =
      budget.used + (is_limited ? budget.remaining() / shares : kPolicy.evaluations_per_input);
  return work();
}

// Where one gradient shows that the kernel made other choices than the truth, an error in a smaller
// one is no evidence: a bias's gradient sums the effects of many. `sizes` has those
// of the judged gradients.
void drop_faults_that_rest_on_choices(Judgements& judgements, const std::vector<Index>& sizes) {
  Index largest_witness = 0;
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    if (judgements[k].reason == Reason::RoundedChoices)
      largest_witness = std::max(largest_witness, sizes[k]);
  }
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    const std::optional<Fault>& fault = judgements[k].fault;
    if (fault && are_finite(fault->worst) && sizes[k] <= largest_witness)
      judgements[k] = {Verdict::Skipped};
  }
}

}  // namespace

PointCheck::PointCheck(const CasePoint& point, const std::optional<PreciseForward>& forward,
                       Device probe_device, const std::vector<Tensor>& upstream,
                       const GradientCheckConfig& config, EvaluationBudget& budget,
                       double coarsest_unit)
    : point_(point),
      upstream_(upstream),
      config_(config),
      findings_(point.inputs.size(), {{Verdict::Skipped}}) {
  for (const InputSlot& input : point_.signature.inputs) {
    models_.emplace_back(input.differentiable ? input.gradient_dtype : DType::F32,
                         Computation::of(point).at_least(coarsest_unit), config,
                         input.shape.size());
  }
  if (!forward) return;
  // Only the host has Real.
  const bool is_all_real = forward->in_real && config.precision != Precision::Double &&
                           (config.precision == Precision::Real ||
                            std::ranges::any_of(models_, &ErrorModel::needs_real));
  site_.emplace(point, within_constraints(*forward, point.signature, point.inputs),
                is_all_real ? Device::cpu() : probe_device, upstream, config, budget);
}

Judgements PointCheck::check(const Gradients& gradients, Roundings* roundings,
                             KernelAnswers* answers, const Focus& focus) {
  std::vector<int> inputs;
  for (int i = 0; i < std::ssize(point_.inputs); ++i) {
    const InputSlot& slot = point_.signature.inputs[i];
    if (slot.differentiable && slot.shape.size() > 0 && (focus.empty() || focus.contains(i)))
      inputs.push_back(i);
  }
  if (inputs.empty()) return {{Verdict::Skipped, "no gradient has any elements"}};
  if (!site_) {
    return {Judgement::inconclusive(Reason::NoTruth, "to difference; give the op a reference")};
  }
  std::map<int, InputFindings> passed;
  if (may_join_)
    passed = JointCheck{point_, upstream_, config_, *site_, models_, answers, focus}.pass(
        inputs, gradients.views());
  has_joined_ = has_joined_ || !passed.empty();
  for (auto& [input, found] : passed) {
    found.judgement.label = label_of(point_.signature.inputs[input]);
    findings_[input] = found;
  }
  Judgements all;
  if (passed.size() == inputs.size()) {
    for (const int input : inputs) all.push_back(findings_[input].judgement);
  } else {
    all = site_->run([&](Oracle& oracle) {
      return examine(oracle, inputs, passed, gradients, roundings, answers, focus);
    });
  }
  site_->release_spares();
  if (!site_->remark().empty()) all.push_back({Verdict::Skipped, site_->remark()});
  return all;
}

bool PointCheck::forgo_joint_check() {
  may_join_ = false;
  return std::exchange(has_joined_, false);
}

Judgements PointCheck::examine(Oracle& oracle, const std::vector<int>& inputs,
                               const std::map<int, InputFindings>& passed,
                               const Gradients& gradients, Roundings* roundings,
                               KernelAnswers* answers, const Focus& focus) {
  if (const auto why = why_too_large(point_.signature, config_, oracle.problem().executor.device(),
                                     Work::Examination))
    return {Judgement::inconclusive(Reason::TooLarge,
                                    "a gradient is not plainly right, and to examine it, " + *why)};
  Index left = std::ssize(inputs) - std::ssize(passed);
  for (const int i : inputs) {
    if (passed.contains(i)) continue;
    const Tensor& gradient = gradients.on_host()[i];
    const auto judge = [&](const Tensor& claim, const Allowance& allowance) {
      return within_share(oracle, left,
                          [&] { return check_input(oracle, i, claim, allowance, answers, focus); });
    };
    Judgement judgement = roundings == nullptr || models_[i].rule().is_fixed
                              ? judge(gradient, {})
                              : judge_allowing_for_rounding(*roundings, i, gradient, judge);
    judgement.label = label_of(point_.signature.inputs[i]);
    findings_[i].judgement = std::move(judgement);
    --left;
  }
  Judgements judgements;
  std::vector<Index> sizes;
  // Only now, so that it takes neither time nor evaluations from a verdict.
  for (const int i : inputs) {
    if (findings_[i].judgement.fault) add_diagnosis(oracle, i, gradients, answers, !focus.empty());
    judgements.push_back(findings_[i].judgement);
    sizes.push_back(point_.inputs[i].size());
  }
  if (has_reason(judgements, Reason::RoundedChoices)) {
    drop_faults_that_rest_on_choices(judgements, sizes);
  } else if (verdict_of(judgements) != Verdict::Fail && !oracle.problem().forward.is_coarse()) {
    judgements.emplace_back(judge_ties(oracle, kinks())).label = "ties";
  }
  return judgements;
}

Judgement PointCheck::check_input(Oracle& oracle, int input, const Tensor& gradient,
                                  Allowance allowance, KernelAnswers* answers, const Focus& focus) {
  const Tensor& x = point_.inputs[input];
  ErrorModel& model = models_[input];
  const Constraint constraint = point_.signature.inputs[input].domain.constraint();
  std::optional<Tensor> pulled;
  if (constraint != Constraint::None && gradient.non_finite_positions().empty()) {
    // What points out of the constraint is dropped, but its rounding stays.
    const std::vector<double> values = gradient.values();
    pulled.emplace(DType::F64, x.shape(), pull_back(constraint, x, values));
    allowance.errors.resize(values.size());
    for (Index i = 0; i < x.size(); ++i)
      allowance.errors[i] += model.rule().element_unit * std::abs(values[i] - pulled->at(i));
  }
  Candidate candidate{pulled ? *pulled : gradient, std::move(allowance)};
  candidate.is_composite = OpDefinition::of(point_.signature.op).is_composite;
  if (focus.contains(input)) candidate.structure = focus.at(input).structure;
  if (answers != nullptr) {
    candidate.elsewhere = [&](const std::vector<double>& values) {
      return pull_back(constraint, x, answers->elsewhere(input, values));
    };
    if (!answers->is_composed() && model.format().unit_roundoff > kF64Unit &&
        !oracle.problem().forward.is_coarse()) {
      candidate.in_f64 = [&](Index draw, const HostPoint& inputs) {
        return pull_back(constraint, x, answers->in_f64(input, draw, inputs));
      };
    }
  }
  findings_[input] = check_gradient(oracle, input, candidate, model);
  findings_[input].judgement.typical = model.scale().typical;
  return findings_[input].judgement;
}

void PointCheck::add_diagnosis(Oracle& oracle, int input, const Gradients& gradients,
                               const KernelAnswers* answers, bool is_sparse) {
  FailedGradient failed{oracle,    models_[input], point_.signature,          point_.inputs,
                        upstream_, input,          gradients.on_host()[input]};
  failed.is_of_plain_run = gradients.are_of_run && point_.quantiser_fit == QuantiserFit::None;
  failed.is_sparse = is_sparse;
  if (answers != nullptr && !answers->is_composed())
    failed.rerun = std::bind_front(&KernelAnswers::rerun, answers, input);
  Judgement& judgement = findings_[input].judgement;
  const std::shared_ptr<Clues> clues = std::exchange(judgement.clues, nullptr);
  within_share(oracle, 1, [&] {
    diagnose(std::move(failed), clues ? std::move(*clues) : Clues(), *judgement.fault);
  });
}

// An output is no more precise than the narrowest tensor that a kernel may hold its terms in.
Computation PointCheck::computation_of_outputs() const {
  return Computation::of(point_).at_least(working_unit_of(point_.signature.inputs));
}

bool PointCheck::are_plainly_right(const Views& outputs) {
  return site_->run([&](Oracle& oracle) {
    const OutputCheck check(oracle, computation_of_outputs());
    return std::ranges::all_of(std::views::iota(0, static_cast<int>(outputs.size())),
                               [&](int k) { return check.is_plainly_right(k, outputs[k]); });
  });
}

Judgements PointCheck::check_outputs(const std::vector<Tensor>& outputs, Roundings& roundings) {
  return site_->run([&](Oracle& oracle) {
    OutputCheck check(oracle, computation_of_outputs());
    return judge_each(roundings, "value", point_.signature.outputs, outputs,
                      std::bind_front(&OutputCheck::judge, &check));
  });
}

std::vector<std::optional<double>> PointCheck::true_gradient(int input,
                                                             const std::vector<Index>& positions) {
  if (!site_ || positions.empty()) return std::vector<std::optional<double>>(positions.size());
  return site_->run([&](Oracle& oracle) {
    return within_share(oracle, 1, [&] {
      return detail::true_gradient(oracle, input, positions, models_.at(input));
    });
  });
}

Budget PointCheck::budget(int input, Index position, double magnitude) {
  const ErrorModel& model = models_.at(input);
  if (!roundings_.contains(input)) roundings_[input] = model.scale().output_rounding.download();
  const std::vector<double>& roundings = roundings_[input];
  return model.rule().budget({.value = magnitude, .term_count = findings_[input].term_count},
                             roundings.empty() ? 0 : roundings[position]);
}

std::vector<Kinks> PointCheck::kinks() const {
  std::vector<Kinks> kinks(findings_.size());
  std::ranges::transform(findings_, kinks.begin(), &InputFindings::kinks);
  return kinks;
}

}  // namespace gradcheck::detail
