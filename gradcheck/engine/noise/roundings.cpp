#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/noise/roundings.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Per element: the largest median magnitude among the lanes that it lies in, one along each axis.
std::vector<double> lane_medians(const Tensor& tensor) {
  constexpr Index kShortestLane = 8;
  const std::vector<double> values = tensor.values();
  std::vector<double> medians(values.size());
  for (int axis = 0; axis < tensor.shape().rank(); ++axis) {
    const Index extent = tensor.shape()[axis];
    const Index stride = tensor.shape().strides()[axis];
    std::vector<double> lane(extent);
    for (Index n = 0; extent >= kShortestLane && n < tensor.size() / extent; ++n) {
      const Index first = n / stride * stride * extent + n % stride;
      for (Index k = 0; k < extent; ++k) lane[k] = values[first + k * stride];
      const double median = quantile(lane, 0.5);
      for (Index i = first; i < first + extent * stride; i += stride)
        medians[i] = std::max(medians[i], median);
    }
  }
  return medians;
}

}  // namespace

Roundings::Roundings(const CaseKernels& kernels, Rerun rerun, double scale, Random random)
    : kernels_(kernels), rerun_(std::move(rerun)), scale_(scale), random_(random.stream("jitter")) {
  if (OpDefinition::of(kernels.signature().op).is_composite)
    intermediates_.emplace(kernels, rerun_, scale, random);
}

Roundings::Roundings(const CaseKernels& kernels, const std::vector<Tensor>& upstream, Random random)
    : Roundings(
          kernels,
          [&upstream](const KernelPoint& point) {
            return KernelRun(point, upstream, KernelRun::Watch::Off).take_gradients();
          },
          largest_magnitude(upstream), random) {
  tensors_ = Tensors::Gradients;
  // A composite op reads its own copies of what it stored.
  if (!intermediates_ && kernels.has_precise_values())
    stored_.emplace(kernels, upstream, scale_, random.stream("stored"));
}

Roundings Roundings::of_outputs(const CaseKernels& kernels, const std::vector<Tensor>& upstream,
                                Random random) {
  Roundings roundings(
      kernels,
      [&upstream](const KernelPoint& point) { return run_kernels(point, upstream).outputs; }, 1,
      random);
  roundings.tensors_ = Tensors::Outputs;
  return roundings;
}

std::optional<Effect> Roundings::effect(Source source, int tensor, const Tensor& result,
                                        std::span<const WrongElement> wrong, double typical) {
  if (source == Source::Cancellation) return of_cancellation(tensor, result, wrong);
  if (source == Source::Jitter) return of_jitter(tensor, result, wrong);
  if (source == Source::NarrowTerms) return of_narrow_terms(result, wrong, typical);
  if (source == Source::StoredValues)
    return stored_ ? stored_->effect(tensor, wrong, typical) : std::nullopt;
  if (!intermediates_) return std::nullopt;
  return source == Source::Intermediates ? intermediates_->effect(tensor, wrong)
                                         : intermediates_->effect_at_kinks(tensor, wrong);
}

void Roundings::run_at(Index draws, const Move& move, std::optional<Runs>& runs) const {
  if (runs) return;
  runs.emplace();
  for (Index draw = 1; draw <= draws; ++draw) {
    std::vector<Tensor> inputs = kernels_.inputs();
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const InputSlot& slot = kernels_.signature().inputs[k];
      if (!slot.differentiable || !slot.domain.is_free()) continue;
      const std::vector<double> values = inputs[k].values();
      inputs[k] =
          tabulate(slot.dtype, slot.shape, [&](Index i) { return move(slot, values, i, draw); });
    }
    try {
      runs->push_back(rerun_(kernels_.at(std::move(inputs)).point()));
    } catch (const OpFailure&) {
      continue;  // The op may refuse such inputs.
    }
  }
}

// Terms that cancel at any inputs, as in a norm over one element, are about as large as a gradient
// that could take the input to the outputs.
double Roundings::gain_of(int input) const {
  if (tensors_ != Tensors::Gradients || !kernels_.true_values()) return 0;
  const std::vector<double> x = kernels_.inputs()[input].values();
  std::vector<double> y = kernels_.true_results();
  y.resize(total_size(kernels_.signature().outputs));
  const double share = std::min(1.0, static_cast<double>(y.size()) / static_cast<double>(x.size()));
  const double gain = typical_magnitude(y) / typical_magnitude(x);
  return share * (gain > 0 ? std::min(gain, 1.0) : 1);
}

// Terms that cancel at these inputs do not at others, so an element's terms are as large as it is
// there. They are computed from the inputs, as a probability is from its logit, and so their
// rounding grows with those, for as long as an exponential of them is in range.
std::optional<Effect> Roundings::of_cancellation(int tensor, const Tensor& result,
                                                 std::span<const WrongElement> wrong) {
  constexpr double kLargestExponent = 64;
  constexpr double kFewRoundings = kPolicy.wide_budget / 4;
  const double unit = std::min(kF32Unit, std::max(float_format(result.dtype()).unit_roundoff,
                                                  arithmetic_unit(kernels_.signature().op)));
  const double share =
      unit * std::max(kPolicy.cancellation *
                          std::clamp(largest_magnitude(kernels_.inputs()), 1.0, kLargestExponent),
                      kPolicy.sum_growth * std::sqrt(longest_input_axis(kernels_.signature())));
  const auto is_in_reach = [&](const WrongElement& element) {
    return std::abs(element.actual - element.expected) <
           2 * std::max(share, kFewRoundings * unit) * scale_;
  };
  if (std::ranges::none_of(wrong, is_in_reach)) return std::nullopt;
  // The same values, so that they keep their size and stay inside their domain.
  const auto rotated = [](const InputSlot&, const std::vector<double>& values, Index i,
                          Index turn) { return values[(i + turn) % std::ssize(values)]; };
  run_at(3, rotated, elsewhere_);
  Effect effect{{std::vector(result.size(), kFewRoundings * unit * scale_ * gain_of(tensor))}};
  std::vector<double>& errors = effect.allowance.errors;
  for (const std::vector<Tensor>& results : *elsewhere_) {
    if (results[tensor].shape() != result.shape()) continue;
    const std::vector<double> values = results[tensor].values();
    for (std::size_t i = 0; i < errors.size(); ++i)
      errors[i] = std::fmax(errors[i], share * std::min(std::abs(values[i]), scale_));
  }
  if (!may_explain(errors, result.shape(), wrong)) return std::nullopt;
  effect.remark = "the rounding of terms that cancel was allowed for";
  return effect;
}

// One upstream element reaches a row of an LSTM's weights through every step, and tensor cores take
// those terms in the narrow dtype. Where they cancel, the rest of the row shows their size.
std::optional<Effect> Roundings::of_narrow_terms(const Tensor& result,
                                                 std::span<const WrongElement> wrong,
                                                 double typical) const {
  const double unit = std::max(float_format(result.dtype()).unit_roundoff,
                               arithmetic_unit(kernels_.signature().op));
  if (!allows_narrow_terms_ || unit <= kF32Unit || unit > kBF16Unit) return std::nullopt;
  std::vector<double> errors = lane_medians(result);
  // Only lanes that stand out get any, so that small ones are still held to their own size.
  for (double& size : errors) size = size > typical ? kPolicy.narrow_budget * unit * size : 0;
  if (!may_explain(errors, result.shape(), wrong)) return std::nullopt;
  return Effect{.allowance = {std::move(errors)},
                .remark = "the rounding of terms that cancel was allowed for"};
}

// Moves of a few steps change how such terms round, and hardly a fault or a coarser arithmetic. But
// an unstable formula jitters too, so a gradient is allowed it only if little of it is left.
std::optional<Effect> Roundings::of_jitter(int tensor, const Tensor& result,
                                           std::span<const WrongElement> wrong) {
  constexpr Index kDraws = 8;
  // Of the largest change over the draws.
  constexpr double kMultiple = 3;
  const double unit = std::max(float_format(result.dtype()).unit_roundoff,
                               coarsest_unit_of(kernels_.signature().inputs));
  if (unit > kF32Unit || tensors_ == Tensors::Others) return std::nullopt;
  const std::vector<double> values = result.values();
  const double typical = typical_magnitude(values);
  const bool are_outputs = tensors_ == Tensors::Outputs;
  if (!are_outputs && !(kPolicy.cancelled_ratio * typical < scale_ * gain_of(tensor)))
    return std::nullopt;
  const double most =
      are_outputs ? kPolicy.reordered_f32 * typical : kPolicy.most_lost_to_f32_values * scale_;
  std::vector<double> errors(values.size(), most);
  if (!may_explain(errors, result.shape(), wrong)) return std::nullopt;

  // Equal values stay equal, which keeps their ties.
  const auto jittered = [&](const InputSlot& slot, const std::vector<double>& x, Index i,
                            Index draw) {
    const auto steps =
        static_cast<double>(random_.stream(draw).below(9, std::bit_cast<Index>(x[i])) - 4);
    const double moved = x[i] + steps * spacing_at(slot.dtype, x[i]);
    return x[i] != 0 && std::isfinite(moved) && slot.domain.has_inside(moved) ? moved : x[i];
  };
  run_at(kDraws, jittered, jittered_);
  std::ranges::fill(errors, 0);
  for (const std::vector<Tensor>& results : *jittered_) {
    if (results[tensor].shape() != result.shape()) continue;
    const std::vector<double> others = results[tensor].values();
    for (std::size_t i = 0; i < errors.size(); ++i)
      errors[i] = std::fmax(errors[i], std::min(kMultiple * std::abs(others[i] - values[i]), most));
  }
  if (!may_explain(errors, result.shape(), wrong)) return std::nullopt;
  return Effect{.allowance = {std::move(errors)},
                .remark = "the rounding of terms that cancel was allowed for"};
}

}  // namespace gradcheck::detail
