#include <algorithm>
#include <bit>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/reruns.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kWitnesses = 256;

Knowns witnesses_of(const Evidence& evidence) {
  return some_of(those_of(evidence.known(), &Known::is_wrong), kWitnesses);
}

template <class Change>
Tensor changed(const Tensor& tensor, const Change& change) {
  if (!is_float(tensor.dtype())) return tensor;
  return tabulate(tensor.dtype(), tensor.shape(), [&](Index i) { return change(tensor.at(i)); });
}

template <class Change>
std::vector<Tensor> changed(std::vector<Tensor> tensors, const Change& change) {
  for (Tensor& tensor : tensors) tensor = changed(tensor, change);
  return tensors;
}

template <class Change>
Tensor at_changed_upstream(const FailedGradient& failed, const Change& change) {
  return failed.rerun(nullptr, changed(failed.upstream, change));
}

// Over the witnesses: a change of each, in multiples of its error. A NaN counts as no change.
double median_share(const Knowns& witnesses, const std::function<double(Index)>& change) {
  std::vector<double> shares;
  for (const Known& each : witnesses) {
    const double share = std::abs(change(each.element) / each.error());
    shares.push_back(std::isnan(share) ? 0 : share);
  }
  return median(shares);
}

// Rounding is drawn anew when the inputs move by a few of its steps, so a fourth difference keeps
// it. Of a wrong formula that leaves about step^4.
double share_of_roughness(const FailedGradient& failed, const Knowns& witnesses, double step) {
  std::vector<Tensor> runs;
  for (const double multiple : {-2, -1, 1, 2}) {
    // All grow, which moves a row's statistics, and by other shares, which moves normalised values.
    // Equal ones move alike, so ties stay.
    const auto moved = [&](double value) {
      return value * (1 + multiple * step * (1 + Random(0).sign(std::bit_cast<Index>(value)) / 2));
    };
    std::vector<Tensor> inputs = failed.inputs;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const InputSlot& slot = failed.signature.inputs[k];
      if (!slot.differentiable || !slot.domain.is_free()) continue;
      inputs[k] = changed(inputs[k], [&](double value) {
        const double farthest = 4 * step * std::abs(value);
        const bool has_room =
            slot.domain.has_inside(value - farthest) && slot.domain.has_inside(value + farthest);
        return has_room ? moved(value) : value;
      });
    }
    runs.push_back(failed.rerun(&inputs, changed(failed.upstream, moved)));
  }
  return median_share(witnesses, [&](Index i) {
    return failed.gradient.at(i) +
           (runs[0].at(i) - 4 * runs[1].at(i) - 4 * runs[2].at(i) + runs[3].at(i)) / 6;
  });
}

bool errs_both_ways(const Knowns& wrong) {
  const Index larger =
      std::ranges::count_if(wrong, [](const Known& each) { return each.error() * each.truth > 0; });
  return 8 * std::min(larger, std::ssize(wrong) - larger) >= std::ssize(wrong);
}

Diagnosis name_rounding(const Evidence& evidence, double relative) {
  const BudgetRule& rule = evidence.failed().model.rule();
  for (const DType dtype : {DType::BF16, DType::F16, DType::F32}) {
    const double unit = float_format(dtype).unit_roundoff;
    const auto is_held = [&](const Known& each) {
      return round_to(dtype, each.kernel) == each.kernel;
    };
    if (unit > rule.unit && relative <= 4 * unit &&
        std::ranges::all_of(evidence.known(), is_held)) {
      return {Pattern::NarrowerDType, "right, but only as accurate as " +
                                          (dtype == DType::F16 ? "f16 or tf32" : to_string(dtype))};
    }
  }
  // The size of the errors does not tell a value in bf16 from a long sum in f16.
  const bool is_f32 = relative <= kPolicy.wide_budget * kF32Unit;
  if (rule.unit > kF32Unit) {
    return {Pattern::LostPrecision,
            fmt::format("rounding errors of {:.1g} of an element, as when a sum or a statistic is "
                        "kept in the tensor's dtype, or terms cancel",
                        relative)};
  }
  return {Pattern::LostPrecision,
          fmt::format("rounding errors of {:.1g} of an element, as when a step is computed in {}, "
                      "or terms cancel",
                      relative, is_f32 && rule.unit < kF32Unit ? "f32" : "16 bits or tf32")};
}

}  // namespace

bool varies_between_runs(const Evidence& evidence) {
  const FailedGradient& failed = evidence.failed();
  const Knowns witnesses = witnesses_of(evidence);
  for (int run = failed.gradient.size() > (1 << 20) ? 1 : 3; run > 0; --run) {
    const Tensor again = failed.rerun(nullptr, failed.upstream);
    // Sums in another order differ too, but by far less than a fault. One step of a narrow
    // result is a quarter of its budget.
    const Index moved = std::ranges::count_if(witnesses, [&](const Known& each) {
      return std::abs(again.at(each.element) - failed.gradient.at(each.element)) >
             std::max(each.allowed / 3, std::abs(each.error()) / 4);
    });
    if (moved > 0 && 4 * moved >= std::ssize(witnesses)) return true;
  }
  return false;
}

bool ignores_upstream(const Evidence& evidence) {
  const auto other = [](double value) { return (value == 0 ? 1 : 0) - value / 2; };
  return at_changed_upstream(evidence.failed(), other) == evidence.failed().gradient;
}

std::optional<Diagnosis> as_nonlinear(const Evidence& evidence) {
  const FailedGradient& failed = evidence.failed();
  const Knowns witnesses = witnesses_of(evidence);
  if (witnesses.empty()) return std::nullopt;
  const auto misses = [&](double factor) {
    const Tensor scaled = at_changed_upstream(failed, [=](double g) { return factor * g; });
    return median_share(witnesses, [&](Index i) {
      const double miss = scaled.at(i) / factor - failed.gradient.at(i);
      return std::isfinite(miss) ? miss : NAN;
    });
  };
  // Rounding commutes with a sign and a power of two.
  if (misses(-0.5) >= 0.25) {
    return Diagnosis{
        Pattern::Nonlinear,
        "not proportional to the upstream gradient, as when it is clamped, underflows, "
        "or has a term that lacks the upstream gradient"};
  }
  const auto falls_short = [](const Known& each) {
    return each.kernel / each.truth > 0 && each.kernel / each.truth < 0.75 &&
           each.budget_used() > 4;
  };
  if (!std::ranges::all_of(witnesses, falls_short) ||
      !(misses(1.5) >
        std::max(1.0 / 32, 1 / std::ranges::min(witnesses, {}, &Known::budget_used).budget_used())))
    return std::nullopt;
  return Diagnosis{
      Pattern::LostPrecision,
      "rounding errors that all go one way, as when a sum in a narrow dtype stops growing"};
}

std::optional<Diagnosis> as_rounding(const Evidence& evidence) {
  const FailedGradient& failed = evidence.failed();
  const BudgetRule& rule = failed.model.rule();
  const Knowns witnesses = witnesses_of(evidence);
  if (witnesses.size() < 3 || rule.is_fixed || failed.model.is_quantised() ||
      !failed.signature.inputs[failed.input].domain.is_free())
    return std::nullopt;
  std::vector<double> shares;
  for (const Known& each : witnesses)
    shares.push_back(std::abs(each.error()) / std::max(std::abs(each.truth), rule.typical));
  const double relative = median(shares);
  if (relative > 0.25) return std::nullopt;
  const double step = std::min(0x1p-6, std::sqrt(relative));
  double roughness = share_of_roughness(failed, witnesses, step);
  // Far more than the error is the function's own bend, as around a large mean.
  if (roughness >= 4) roughness = share_of_roughness(failed, witnesses, step / 64);
  if (roughness > 0.4 && roughness < 4 && errs_both_ways(witnesses))
    return name_rounding(evidence, relative);
  // A logarithm that is saved in 16 bits keeps its rounding over a short step.
  if (roughness < 0.1 && relative < 1.0 / 32 &&
      share_of_roughness(failed, witnesses, 0x1p-4) < 0.1) {
    return Diagnosis{
        Pattern::NotRounding,
        fmt::format("errors of {:.1g} of an element that are smooth in the inputs, and "
                    "so no rounding: a constant or a small term is wrong",
                    relative)};
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
