#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/suite/intermediate_rounding.hpp>

namespace gradcheck::detail {
namespace {

// Long moves drown the kernels' own rounding, so a careless kernel gains little from them. What is
// allowed of their effect is that of 3 steps in 16 bits, and of 96 in f32.
constexpr Index kLongDraws = 12;
constexpr double kLongNarrowSteps = 8;
constexpr double kLongWideSteps = 256;
constexpr double kAllowedShare = 3.0 / 8;
// An error that all elements share comes from a few values, each at most half a step off.
constexpr double kSharedShare = 0.75 / 8;
// Short moves cross the kinks that rounding itself can, whose effect does not shrink with the move.
constexpr Index kShortDraws = 12;
constexpr double kShortNarrowSteps = 1;
constexpr double kShortWideSteps = 4;
constexpr double kDoubtedMultiple = 1.5;

using Changes = std::vector<double>;

class Effects {
 public:
  Effects(const ShakenRun& run, Random random)
      : run_(run), random_(random), base_(run(std::nullopt)) {}

  Allowances allowed() const {
    Allowances allowances = zeros();
    const double weight = 1 / std::sqrt(kLongDraws);
    for (Index draw = 0; draw < kLongDraws; ++draw) {
      const std::vector<Changes> changes =
          changes_by(Shake{random_.stream(draw), kLongNarrowSteps, kLongWideSteps});
      for (std::size_t k = 0; k < changes.size(); ++k) {
        auto& [errors, slope] = allowances[k];
        for (std::size_t i = 0; i < errors.size(); ++i)
          errors[i] = std::hypot(errors[i], weight * kAllowedShare * changes[k][i]);
        slope = std::hypot(slope, weight * kSharedShare * slope_of(changes[k], base_[k].values()));
      }
    }
    return allowances;
  }

  Allowances doubted(Allowances allowances) const {
    for (Index draw = 0; draw < kShortDraws; ++draw)
      raise(allowances,
            changes_by(Shake{random_.stream(~draw), kShortNarrowSteps, kShortWideSteps}),
            kDoubtedMultiple);
    return allowances;
  }

  /// A race would pass for an effect of the moves.
  bool varies_by_itself(const Allowances& allowed) const {
    Allowances own = zeros();
    for (int draw = 0; draw < 2; ++draw) raise(own, changes_by(std::nullopt), 2);
    const auto rms = [](const Allowance& allowance) { return root_mean_square(allowance.errors); };
    return !std::ranges::equal(own, allowed, std::less_equal(), rms, rms);
  }

 private:
  Allowances zeros() const {
    Allowances allowances;
    for (const Tensor& tensor : base_) allowances.push_back({std::vector<double>(tensor.size())});
    return allowances;
  }

  static void raise(Allowances& allowances, const std::vector<Changes>& changes, double multiple) {
    for (std::size_t k = 0; k < changes.size(); ++k) {
      std::vector<double>& errors = allowances[k].errors;
      for (std::size_t i = 0; i < errors.size(); ++i)
        errors[i] = std::max(errors[i], multiple * std::abs(changes[k][i]));
    }
  }

  static double slope_of(const Changes& changes, const std::vector<double>& values) {
    const double unit = quantile(values, 1);
    double product = 0;
    double squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i] / unit)) continue;
      product += (values[i] / unit) * (changes[i] / unit);
      squares += (values[i] / unit) * (values[i] / unit);
    }
    return squares > 0 ? product / squares : 0;
  }

  /// Per tensor, with zeros for what is not finite. Empty if a moved value made a kernel throw.
  std::vector<Changes> changes_by(const std::optional<Shake>& shake) const {
    std::vector<Changes> changes;
    try {
      for (const Tensor& tensor : run_(shake)) changes.push_back(tensor.values());
    } catch (const OpFailure&) {
      return {};
    }
    for (std::size_t k = 0; k < changes.size(); ++k) {
      std::ranges::transform(changes[k], base_[k].values(), changes[k].begin(),
                             [](double after, double before) {
                               return std::isfinite(after - before) ? after - before : 0;
                             });
    }
    return changes;
  }

  const ShakenRun& run_;
  Random random_;
  std::vector<Tensor> base_;
};

bool rounds_intermediates(const ShakenRun& run, Random random) {
  const Shake shake{random, kShortNarrowSteps, kShortWideSteps};
  try {
    run(shake);
  } catch (const OpFailure&) {
    return *shake.was_used;
  }
  return *shake.was_used;
}

// Whether some fault's worst elements are within reach, which spares a hopeless second look.
bool may_explain(const Allowances& sizes, const std::vector<Slot>& slots,
                 const PropertyResult& result) {
  const auto is_within_reach = [&](const Fault& fault) {
    const auto slot = std::ranges::find(slots, fault.tensor, &Slot::name);
    if (slot == slots.end()) return false;
    const std::vector<double>& own = sizes[slot - slots.begin()].errors;
    if (fault.count == 0) return quantile(own, 1) > 0;
    return std::ranges::any_of(fault.worst, [&](const WrongElement& wrong) {
      return 2 * own[slot->shape.position(wrong.coordinates)] >
             std::abs(wrong.actual - wrong.expected);
    });
  };
  if (result.verdict == Verdict::Fail) return std::ranges::any_of(result.faults, is_within_reach);
  return std::ranges::any_of(sizes, [](const auto& own) { return quantile(own.errors, 1) > 0; });
}

}  // namespace

PropertyResult judge_allowing_for_intermediates(const Op& op, const std::vector<Slot>& slots,
                                                const ShakenRun& run, const AllowingJudge& judge,
                                                Random random) {
  PropertyResult result = judge({});
  if (result.verdict <= Verdict::Pass || !OpDefinition::of(op).is_composite ||
      !rounds_intermediates(run, random))
    return result;
  const Effects effects(run, random.stream("intermediates"));
  const Allowances allowed = effects.allowed();
  if (effects.varies_by_itself(allowed)) return result;
  if (may_explain(allowed, slots, result)) {
    PropertyResult second = judge(allowed);
    if (second.verdict == Verdict::Inconclusive && result.verdict == Verdict::Inconclusive)
      return result;
    result = std::move(second);
    if (result.verdict == Verdict::Pass) {
      result.message += result.message.empty() ? "" : "\n";
      result.message += "the rounding of intermediate values was allowed for";
    }
  }
  const auto is_by_element = [](const Fault& fault) { return fault.count > 0; };
  if (result.verdict != Verdict::Fail || !std::ranges::any_of(result.faults, is_by_element))
    return result;
  const Allowances doubted = effects.doubted(allowed);
  if (!may_explain(doubted, slots, result) || judge(doubted).verdict == Verdict::Fail)
    return result;
  result.verdict = Verdict::Inconclusive;
  result.message =
      "the rounding of an intermediate value could explain this, as where it crosses a kink; use a "
      "wider dtype, or check the parts one by one";
  return result;
}

}  // namespace gradcheck::detail
