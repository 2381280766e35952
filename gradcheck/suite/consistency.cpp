#include <algorithm>
#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/joint_ties.hpp>
#include <gradcheck/engine/output_check.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/consistency.hpp>
#include <gradcheck/suite/constraints.hpp>

namespace gradcheck::detail {
namespace {

// What one input may spend when the config sets no limit, besides what its groups need.
constexpr Index kEvaluationsPerInput = 1500;

bool has_elements_to_check(const InputSlot& input) {
  return input.differentiable && input.shape.size() > 0;
}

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
  budget.limit = budget.used + (is_limited ? budget.remaining() / shares : kEvaluationsPerInput);
  return work();
}

}  // namespace

Consistency::Consistency(const Instance& instance, const std::optional<PreciseForward>& forward,
                         Device probe_device, const std::vector<Tensor>& upstream,
                         const GradientCheckConfig& config, EvaluationBudget& budget,
                         double coarsest_unit)
    : instance_(instance),
      kinks_(instance.inputs.size()),
      leans_(instance.inputs.size()),
      block_sizes_(instance.inputs.size()) {
  for (const InputSlot& input : instance_.signature.inputs) {
    models_.emplace_back(input.differentiable ? input.gradient_dtype : DType::F32,
                         std::max(coarsest_unit, arithmetic_unit(instance_.signature.op)), config);
  }
  if (!forward) return;
  // Only the host has Real.
  const bool is_all_real = forward->in_real && config.precision != Precision::Double &&
                           (config.precision == Precision::Real ||
                            std::ranges::any_of(models_, &ErrorModel::needs_real));
  site_.emplace(instance, within_constraints(*forward, instance.signature, instance.inputs),
                is_all_real ? Device::cpu() : probe_device, upstream, config, budget);
}

PropertyResult Consistency::check(const std::vector<Tensor>& gradients,
                                  const std::optional<GradientSource>& source,
                                  const Allowances& allowances) {
  if (std::ranges::none_of(instance_.signature.inputs, has_elements_to_check))
    return PropertyResult::skipped("no gradient has any elements");
  if (!site_) {
    return PropertyResult::inconclusive(
        "there is nothing to difference; give the op a reference, or a forward kernel");
  }
  GradientJudge judge(instance_, source, allowances);
  PropertyResult result =
      site_->run([&](Oracle& oracle) { return check_each_input(oracle, gradients, judge); });
  if (!site_->remark().empty())
    result.message += (result.message.empty() ? "" : "\n") + site_->remark();
  return result;
}

PropertyResult Consistency::check_each_input(Oracle& oracle, const std::vector<Tensor>& gradients,
                                             GradientJudge& judge) {
  Index left = std::ranges::count_if(instance_.signature.inputs, has_elements_to_check);
  PropertyResult result = PropertyResult::pass();
  std::map<int, Judgement> judgements;
  for (int i = 0; i < std::ssize(instance_.signature.inputs); ++i) {
    if (!has_elements_to_check(instance_.signature.inputs[i])) continue;
    Judgement judgement = within_share(
        oracle, left--, [&] { return judge.judge(oracle, i, gradients[i], models_[i]); });
    leans_[i] = judgement.lean;
    block_sizes_[i] = judgement.block_size;
    kinks_[i] = std::move(judgement.kinks);
    judgements.emplace(i, std::move(judgement));
  }
  const bool has_fault = std::ranges::any_of(
      judgements, [](const auto& each) { return each.second.fault.has_value(); });
  for (auto& [i, judgement] : judgements) {
    // Beside a fault, a remark on a right gradient would read like one.
    if (has_fault && judgement.verdict == Verdict::Pass) continue;
    merge(result, "gradient of " + instance_.signature.inputs[i].name, std::move(judgement));
  }
  if (result.verdict != Verdict::Fail && !oracle.problem().forward.is_coarse()) {
    Judgement ties = judge_ties(oracle, kinks_);
    if (ties.fault) result = PropertyResult::pass();
    merge(result, "ties", std::move(ties));
  }
  if (result.verdict != Verdict::Pass) result.resolution = result.budget_used = std::nullopt;
  return result;
}

PropertyResult Consistency::check_outputs(const std::vector<Tensor>& outputs,
                                          const Allowances& allowances) {
  // An output is no more precise than the narrowest tensor that a kernel may hold its terms in.
  const double unit = std::max(arithmetic_unit(instance_.signature.op),
                               coarsest_unit_of(instance_.signature.inputs));
  const std::vector<Judgement> judgements = site_->run(
      [&](Oracle& oracle) { return detail::check_outputs(oracle, outputs, allowances, unit); });
  PropertyResult result = PropertyResult::skipped("");
  for (std::size_t k = 0; k < judgements.size(); ++k)
    merge(result, "value of " + instance_.signature.outputs[k].name, judgements[k]);
  return result;
}

std::vector<std::optional<double>> Consistency::true_gradient(int input,
                                                              const std::vector<Index>& positions) {
  if (!site_ || positions.empty()) return std::vector<std::optional<double>>(positions.size());
  return site_->run([&](Oracle& oracle) {
    return within_share(oracle, 1, [&] {
      return detail::true_gradient(oracle, input, positions, models_.at(input));
    });
  });
}

Budget Consistency::budget(int input, Index position, double magnitude) {
  const ErrorModel& model = models_.at(input);
  if (!roundings_.contains(input)) roundings_[input] = model.scale().output_rounding.download();
  const std::vector<double>& roundings = roundings_[input];
  return model.rule().budget({.value = magnitude}, roundings.empty() ? 0 : roundings[position]);
}

double arithmetic_unit(const Op& op) {
  constexpr std::array kUnits{0x1p-24, 0x1p-11, 0x1p-11, 0x1p-8};  // In the order of Arithmetic.
  const std::optional<Arithmetic> arithmetic = OpDefinition::of(op).arithmetic;
  return arithmetic ? kUnits.at(static_cast<std::size_t>(*arithmetic)) : 0;
}

void merge(PropertyResult& result, const std::string& label, Judgement judgement) {
  result.verdict = std::max(result.verdict, judgement.verdict);
  if (judgement.resolution) {
    result.resolution = std::max(result.resolution.value_or(0), *judgement.resolution);
  }
  result.budget_used = std::max(result.budget_used, judgement.budget_used);
  if (judgement.fault) result.faults.push_back(std::move(*judgement.fault));
  if (!judgement.message.empty()) {
    result.message +=
        fmt::format("{}{}: {}", result.message.empty() ? "" : "\n", label, judgement.message);
  }
}

}  // namespace gradcheck::detail
