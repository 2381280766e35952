#include <algorithm>

#include <gradcheck/engine/plan/point_check.hpp>
#include <gradcheck/engine/plan/second_order.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

// Each evaluation then takes two in Real.
constexpr Index kLargestCaseToNest = Index{1} << 13;

// A narrow branch that is right only at its centre, such as a slope of 0 around sinc's, shows
// beside the inputs.
bool is_trustworthy(const CasePoint& point, const CaseKernels& wide,
                    const std::vector<Tensor>& upstream, const GradientCheckConfig& config,
                    EvaluationBudget& budget) {
  const Problem problem(Executor(), wide.signature(), *wide.truth(), wide.inputs(), upstream,
                        point.random);
  for (const double distance : {0.0, 0x1p-24}) {
    CasePoint moved{wide.signature(), point.random, wide.inputs(), upstream};
    const Evaluator::Point nearby = nearby_point(problem, distance, 0);
    for (std::size_t i = 0; i < nearby.size(); ++i) {
      const InputSlot& slot = moved.signature.inputs[i];
      if (slot.differentiable && slot.domain.constraint() == Constraint::None)
        moved.inputs[i] = Tensor(DType::F64, slot.shape, nearby[i].download());
    }
    const std::vector<Tensor> gradients = wide.at(moved.inputs).gradients(upstream);
    PointCheck check(moved, wide.truth(), Device::cpu(), upstream, config, budget);
    if (verdict_of(check.check(Gradients(gradients))) != Verdict::Pass) return false;
  }
  return true;
}

// From the inputs to the gradients.
PreciseForward from_backward(const CaseKernels& wide, const std::vector<Tensor>& upstream,
                             EvaluationBudget& unmetered) {
  const auto evaluate = [wide, upstream, &unmetered](std::span<const double* const> values,
                                                     double* results) {
    std::vector<Tensor> inputs;
    inputs.reserve(values.size());
    for (const Slot& slot : wide.signature().inputs) {
      const double* const first = values[inputs.size()];
      inputs.emplace_back(slot.dtype, slot.shape, std::vector(first, first + slot.shape.size()));
    }
    for (const Tensor& gradient :
         CaseKernels(wide.signature(), wide.device(), inputs, unmetered).gradients(upstream))
      results = std::ranges::copy(gradient.values(), results).out;
  };
  return {.in_double = evaluate,
          .in_real = {},
          .result_size = total_size(wide.signature().gradient_slots()),
          .may_be_flat = true};
}

// From the inputs to the outputs' slopes along the cotangents, to all of double's digits.
PreciseForward from_reference(const PreciseForward& forward, const Signature& signature,
                              const std::vector<Tensor>& cotangents) {
  HostPoint direction(cotangents.size());
  std::ranges::transform(cotangents, direction.begin(), &Tensor::values);
  PreciseForward slopes = forward;
  slopes.in_real = {};
  slopes.may_be_flat = true;
  slopes.in_double = [forward, slots = signature.inputs, direction](
                         std::span<const double* const> inputs, double* results) {
    constexpr double kStep = 0x1p-70;
    std::array<std::vector<Real>, 2> ends;
    for (const int side : {0, 1}) {
      std::vector<std::vector<Real>> point;
      std::vector<const Real*> pointers;
      for (std::size_t k = 0; k < inputs.size(); ++k) {
        std::vector<Real>& values =
            point.emplace_back(inputs[k], inputs[k] + slots[k].shape.size());
        for (std::size_t i = 0; i < direction[k].size(); ++i)
          values[i] += (side == 0 ? kStep : -kStep) * direction[k][i];
        pointers.push_back(values.data());
      }
      ends[side].resize(forward.result_size);
      forward.in_real(pointers, ends[side].data());
    }
    for (Index j = 0; j < forward.result_size; ++j)
      results[j] = static_cast<double>(ends[0][j] - ends[1][j]) / (2 * kStep);
  };
  return slopes;
}

}  // namespace

Judgements judge_second_gradients(const CasePoint& point, const CaseKernels& kernels,
                                  const std::vector<Tensor>& upstream,
                                  const std::vector<Tensor>& cotangents,
                                  const std::vector<Tensor>& gradients, GradientCheckConfig config,
                                  EvaluationBudget& budget) {
  const std::optional<PreciseForward>& truth = kernels.truth();
  const std::optional<CaseKernels> wide = kernels.widened();
  // A surrogate's backward pass would detach its values anew at each of the moved inputs.
  const bool has_backward = truth && !truth->is_coarse() && wide &&
                            !OpDefinition::of(point.signature.op).surrogate &&
                            is_trustworthy(point, *wide, upstream, config, budget);
  const Signature& signature = point.signature;
  if (!has_backward &&
      !(truth && truth->in_real &&
        total_size(signature.inputs) + total_size(signature.outputs) <= kLargestCaseToNest)) {
    return {Judgement::inconclusive(Reason::NoTruth,
                                    "precise to difference; give the op a right f64 backward")};
  }

  // A second derivative takes about twice the operations of a first.
  config.budget_scale *= 2;
  CasePoint derived{signature, point.random.stream("second order"), point.inputs};
  EvaluationBudget unmetered;
  if (has_backward) derived.signature.outputs = signature.gradient_slots();
  PointCheck check(derived,
                   has_backward ? from_backward(*wide, upstream, unmetered)
                                : from_reference(*truth, signature, cotangents),
                   Device::cpu(), has_backward ? cotangents : upstream, config, budget);
  Roundings roundings(
      kernels,
      [&](const KernelPoint& at) {
        return run_double_backward(at, upstream, cotangents).of_inputs;
      },
      largest_magnitude(upstream) * largest_magnitude(cotangents), point.random);
  Judgements judgements = check.check(Gradients(gradients), &roundings);
  for (Judgement& judgement : judgements) {
    if (judgement.fault) judgement.fault->quantity = "second gradient";
    // No exact values follow, as they do for a first gradient.
    if (judgement.verdict == Verdict::Pass && Computation::of(point).is_quantised)
      judgement = Judgement::inconclusive(Reason::CoarseDtype, "a gross error could hide");
  }
  return judgements;
}

}  // namespace gradcheck::detail
