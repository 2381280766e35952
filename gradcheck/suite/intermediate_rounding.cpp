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
// Short moves cross the kinks that rounding itself can, whose effect does not shrink with the move.
constexpr Index kShortDraws = 12;
constexpr double kShortNarrowSteps = 1;
constexpr double kShortWideSteps = 4;
constexpr double kDoubtedMultiple = 1.5;

class Effects {
 public:
  Effects(const ShakenRun& run, Random random) : run_(run), random_(random) {
    for (const Tensor& tensor : run(std::nullopt)) base_.push_back(tensor.values());
  }

  Allowances allowed() const {
    Allowances sizes = zeros();
    for (Index draw = 0; draw < kLongDraws; ++draw) {
      visit(Shake{random_.stream(draw), kLongNarrowSteps, kLongWideSteps}, sizes,
            [](double& size, double change) {
              size = std::hypot(size, kAllowedShare * change / std::sqrt(kLongDraws));
            });
    }
    return sizes;
  }

  Allowances doubted(Allowances sizes) const {
    for (Index draw = 0; draw < kShortDraws; ++draw) {
      visit(Shake{random_.stream(~draw), kShortNarrowSteps, kShortWideSteps}, sizes,
            [](double& size, double change) { size = std::max(size, kDoubtedMultiple * change); });
    }
    return sizes;
  }

  /// A race would pass for an effect of the moves.
  bool varies_by_itself(const Allowances& allowed) const {
    Allowances sizes = zeros();
    for (int draw = 0; draw < 2; ++draw)
      visit(std::nullopt, sizes,
            [](double& size, double change) { size = std::max(size, change); });
    return !std::ranges::equal(sizes, allowed, [](const auto& own, const auto& moved) {
      return root_mean_square(own) <= root_mean_square(moved) / 2;
    });
  }

 private:
  Allowances zeros() const {
    Allowances sizes;
    for (const std::vector<double>& values : base_) sizes.emplace_back(values.size());
    return sizes;
  }

  template <class Add>
  void visit(const std::optional<Shake>& shake, Allowances& sizes, const Add& add) const {
    std::vector<Tensor> tensors;
    try {
      tensors = run_(shake);
    } catch (const OpFailure&) {
      return;  // A moved value may leave the next kernel's domain.
    }
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      const std::vector<double> values = tensors[k].values();
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double change = std::abs(values[i] - base_[k][i]);
        if (std::isfinite(change)) add(sizes[k][i], change);
      }
    }
  }

  const ShakenRun& run_;
  Random random_;
  std::vector<std::vector<double>> base_;
};

// Whether some fault's worst elements are within reach, which spares a hopeless second look.
bool may_explain(const Allowances& sizes, const std::vector<Slot>& slots,
                 const PropertyResult& result) {
  const auto is_within_reach = [&](const Fault& fault) {
    const auto slot = std::ranges::find(slots, fault.input, &Slot::name);
    if (slot == slots.end()) return false;
    const std::vector<double>& own = sizes[slot - slots.begin()];
    if (fault.count == 0) return quantile(own, 1) > 0;
    return std::ranges::any_of(fault.worst, [&](const WrongElement& wrong) {
      return 2 * own[slot->shape.position(wrong.coordinates)] >
             std::abs(wrong.actual - wrong.expected);
    });
  };
  if (result.verdict == Verdict::Fail) return std::ranges::any_of(result.faults, is_within_reach);
  return std::ranges::any_of(sizes, [](const auto& own) { return quantile(own, 1) > 0; });
}

}  // namespace

PropertyResult judge_allowing_for_intermediates(const Op& op, const std::vector<Slot>& slots,
                                                const ShakenRun& run, const AllowingJudge& judge,
                                                Random random) {
  PropertyResult result = judge({});
  if (result.verdict <= Verdict::Pass || !OpDefinition::of(op).is_composite) return result;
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
