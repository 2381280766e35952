#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/suite/constraints.hpp>
#include <gradcheck/suite/gradient_judge.hpp>
#include <gradcheck/suite/misshapen_gradient.hpp>

namespace gradcheck::detail {

GradientJudge::GradientJudge(const Instance& instance, const std::optional<GradientSource>& source,
                             const Allowances& allowances)
    : instance_(instance), source_(source), allowances_(allowances) {
  // A composite op reads its own copies of what it stored.
  if (source && !OpDefinition::of(instance.signature.op).is_composite)
    rounding_.emplace(source->kernels, source->upstream, instance.random.stream("stored"));
}

Judgement GradientJudge::judge(Oracle& oracle, int input, const Tensor& gradient,
                               ErrorModel& model) {
  Judgement judgement = judge_once(oracle, input, gradient,
                                   allowances_.empty() ? Allowance() : allowances_[input], model);
  if (judgement.verdict == Verdict::Pass || !source_ || !gradient.non_finite_positions().empty())
    return judgement;
  if (std::optional<Judgement> second = judge_corrected(oracle, input, judgement, model))
    judgement = *second;
  if (judgement.fault) {
    std::optional<Diagnosis>& diagnosis = judgement.fault->diagnosis;
    const Slot& slot = instance_.signature.inputs[input];
    if (slot.is_complex && diagnosis &&
        diagnosis->description.ends_with(fmt::format("index 1 of axis {}", slot.shape.rank() - 1)))
      diagnosis->description = "wrong only in the imaginary parts, as when it is conjugated";
    if (!(diagnosis && diagnosis->pattern == Pattern::AllZero) && ignores_upstream(input, gradient))
      diagnosis = {Pattern::IgnoresUpstream, "independent of the upstream gradient"};
  }
  return judgement;
}

Judgement GradientJudge::judge_once(Oracle& oracle, int input, const Tensor& gradient,
                                    Allowance allowance, ErrorModel& model) {
  const Tensor& x = instance_.inputs[input];
  const Constraint constraint = instance_.signature.inputs[input].domain.constraint();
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
  if (!source_) return check_gradient(oracle, input, candidate, model);
  if (!source_->is_composed && model.format().unit_roundoff > kF64Unit &&
      !oracle.problem().forward.is_coarse())
    candidate.in_f64 = [&](Index draw) { return pull_back(constraint, x, in_f64(input, draw)); };
  candidate.elsewhere = [&](const std::vector<double>& values) {
    std::vector<Tensor> inputs = instance_.inputs;
    inputs[input] = Tensor(x.dtype(), x.shape(), values);
    try {
      return pull_back(
          constraint, x,
          source_->kernels.at(std::move(inputs)).gradients(source_->upstream)[input].values());
    } catch (const OpFailure&) {
      return std::vector<double>(values.size(), NAN);  // They may lie outside an undeclared domain.
    }
  };
  return check_gradient(oracle, input, candidate, model);
}

// Nothing if the first judgement stands.
std::optional<Judgement> GradientJudge::judge_corrected(Oracle& oracle, int input,
                                                        const Judgement& first, ErrorModel& model) {
  if (!rounding_ || model.rule().is_fixed || model.format().unit_roundoff == kF64Unit ||
      oracle.problem().forward.is_coarse() || oracle.budget().remaining() == 0 ||
      !rounding_->may_explain(input, first)) {
    return std::nullopt;
  }
  StoredRounding::Correction correction = rounding_->corrected(input);
  ErrorModel second_model = model;
  Judgement second =
      judge_once(oracle, input, correction.gradient, {std::move(correction.error)}, second_model);
  // With a limit on evaluations, the second look may only have run out of them.
  const bool is_in_doubt = second.verdict == Verdict::Inconclusive &&
                           first.verdict == Verdict::Fail && !oracle.config().max_evaluations;
  if (second.verdict == Verdict::Inconclusive && !is_in_doubt) return std::nullopt;
  model = second_model;
  const double cost = correction.size / std::max(root_mean_square(correction.gradient.values()),
                                                 model.scale().typical);
  const std::string remark = fmt::format(
      "the rounding of the outputs or saved values that the kernel reads {} it {:.2g} of its "
      "rms",
      correction.is_interpolated ? "costs" : "may cost", cost);
  // A small correction would only make the kernel's values harder to recognise.
  if (second.verdict == Verdict::Fail &&
      (!correction.is_interpolated || cost < 2 * model.format().unit_roundoff))
    return std::nullopt;
  if (is_in_doubt) return Judgement::inconclusive(remark + "; " + second.message);
  if (second.verdict == Verdict::Pass && !(cost < 0.5))
    return Judgement::inconclusive(remark + "; use a wider dtype or other inputs");
  second.message =
      remark + (correction.is_interpolated ? ", which was taken out" : ", which was allowed for");
  return second;
}

std::vector<Tensor> GradientJudge::upstream_with_random_signs(Index draw) const {
  std::vector<Tensor> upstream = source_->upstream;
  for (Index k = 0; k < std::ssize(upstream); ++k) {
    const Random random = instance_.random.stream("signs").stream(draw).stream(k);
    const std::vector<double> values = upstream[k].values();
    upstream[k] = tabulate(upstream[k].dtype(), upstream[k].shape(),
                           [&](Index i) { return random.sign(i) * values[i]; });
  }
  return upstream;
}

// The case is not about this kernel, so its failures only rule it out.
std::vector<double> GradientJudge::in_f64(int input, Index draw) {
  if (!wide_) wide_ = source_->kernels.widened();
  if (!wide_) return {};
  try {
    return wide_
        ->gradients(
            widened(draw == 0 ? source_->upstream : upstream_with_random_signs(draw)))[input]
        .values();
  } catch (const OpFailure&) {
    return {};
  } catch (const MisshapenGradient&) {
    return {};
  }
}

bool GradientJudge::ignores_upstream(int input, const Tensor& gradient) const {
  std::vector<Tensor> upstream = source_->upstream;
  for (Tensor& tensor : upstream) {
    const std::vector<double> values = tensor.values();
    tensor = tabulate(tensor.dtype(), tensor.shape(), [&](Index i) {
      return (values[i] == 0 && is_float(tensor.dtype()) ? 1 : 0) - values[i] / 2;
    });
  }
  return source_->kernels.gradients(upstream)[input] == gradient;
}

}  // namespace gradcheck::detail
