#include <algorithm>
#include <cfloat>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/decide.hpp>
#include <gradcheck/engine/plan/relative_check.hpp>
#include <gradcheck/engine/truth/relative_truths.hpp>

namespace gradcheck::detail {
namespace {

// Each block gets as many probes as keep probes times elements within this, and at least four.
constexpr Index kWork = Index{1} << 11;
constexpr Index kLeastProbes = 4;

using Probe = RelativeTruths::Probe;

class RelativeCheck {
 public:
  RelativeCheck(Oracle& oracle, int input, const HostPoint& point, const Tensor& gradient,
                const ErrorModel& model)
      : problem_(oracle.problem()),
        input_(input),
        gradient_(gradient.values()),
        model_(model),
        truths_(oracle, input, point),
        blocks_(truths_.blocks()) {}

  Judgement run() {
    const Variable& x = problem_.inputs[input_];
    Index resolved = 0;
    std::vector<std::pair<WrongElement, Index>> wrong;
    for (const Probe& probe : smallest_elements()) {
      for (const auto& [element, found] : judge(probe, resolved))
        wrong.emplace_back(found, element);
    }
    std::ranges::sort(wrong, {}, [](const auto& each) {
      return std::pair(-each.first.budget_used, each.second);
    });
    // The blocks are a guess, so the worst are measured again, alone.
    constexpr std::size_t kMostAlone = 16;
    std::vector<WrongElement> confirmed;
    for (std::size_t k = 0; k < std::min<std::size_t>(wrong.size(), kMostAlone) &&
                            std::ssize(confirmed) < Fault::kListed;
         ++k) {
      Index ignored = 0;
      for (const auto& again : judge({wrong[k].second}, ignored))
        keep_if_among_worst(confirmed, again.second);
    }
    if (!confirmed.empty()) {
      Fault fault{x.name,
                  fmt::format("{} of {} inaccurate relative to their own size", wrong.size(),
                              count_of(resolved, "element")),
                  std::ssize(wrong), std::move(confirmed)};
      fault.map = ErrorMap(x.shape);
      for (const auto& [found, element] : wrong) fault.map.add(element, found.budget_used);
      return Judgement::fail(std::move(fault));
    }
    if (wrong.size() > kMostAlone) {
      return Judgement::inconclusive(
          Reason::NotConfirmed,
          fmt::format("{} of {}", count_of(std::ssize(wrong), "element"), x.name));
    }
    return {resolved == 0 ? Verdict::Skipped : Verdict::Pass};
  }

 private:
  // Every other probe takes an element at random, since zeros that are right may be the smallest.
  std::vector<Probe> smallest_elements() const {
    std::vector<Probe> probes(
        std::min(blocks_.size(), std::max(kLeastProbes, kWork / problem_.size())));
    const Random random = problem_.random.stream("relative");
    const auto size = [&](Index i) {
      return std::isnan(gradient_[i]) ? -1 : std::abs(gradient_[i]);
    };
    for (Index block = 0; block < blocks_.count(); ++block) {
      std::vector<Index> members = random.stream(block).permutation(blocks_.size());
      for (Index& member : members) member = blocks_.start(block) + blocks_.offsets()[member];
      for (std::size_t p = 0; p < probes.size(); ++p) {
        const auto next = members.begin() + static_cast<Index>(p);
        if (p % 2 == 0)
          std::iter_swap(next, std::ranges::min_element(next, members.end(), {}, size));
        probes[p].push_back(*next);
      }
    }
    return probes;
  }

  // A kernel's own intermediate values may underflow a little before its result does.
  double budget(const Estimate& truth, double drift) const {
    BudgetRule rule = model_.rule();
    rule.typical = 0;
    const double flushed = 256 * (rule.accumulator_unit() < kF32Unit ? DBL_MIN : FLT_MIN);
    return rule.budget(truth, 0).failing + flushed + drift;
  }

  bool is_wrong(Index element, const Estimate& truth, double drift) const {
    const double allowed = budget(truth, drift);
    return std::isfinite(allowed) &&
           decide(gradient_[element], truth, {allowed, allowed, HUGE_VAL}, model_.format())
                   .verdict == Verdict::Fail;
  }

  std::vector<std::pair<Index, WrongElement>> judge(const Probe& probe, Index& resolved) {
    const std::vector<Estimate> truths = truths_.measure(probe);
    Probe suspects;
    std::vector<Estimate> suspects_truths;
    for (std::size_t k = 0; k < probe.size(); ++k) {
      if (!std::isfinite(truths[k].error) || !(truths[k].terms < model_.format().largest / 8))
        continue;
      ++resolved;
      if (!is_wrong(probe[k], truths[k], 0)) continue;
      suspects.push_back(probe[k]);
      suspects_truths.push_back(truths[k]);
    }
    std::vector<std::pair<Index, WrongElement>> wrong;
    if (suspects.empty()) return wrong;
    const std::vector<double> drifted = truths_.drifts(
        suspects, suspects_truths, kPolicy.wide_budget * model_.rule().accumulator_unit());
    for (std::size_t k = 0; k < suspects.size(); ++k) {
      const Estimate& truth = suspects_truths[k];
      if (!is_wrong(suspects[k], truth, drifted[k])) continue;
      const double actual = gradient_[suspects[k]];
      wrong.push_back({suspects[k],
                       {problem_.inputs[input_].shape.coordinates(suspects[k]), actual, truth.value,
                        truth.budget_used(actual, budget(truth, drifted[k]))}});
    }
    return wrong;
  }

  const Problem& problem_;
  int input_;
  std::vector<double> gradient_;
  const ErrorModel& model_;
  RelativeTruths truths_;
  const Blocks& blocks_;
};

}  // namespace

Judgement check_relative_accuracy(Oracle& oracle, int input, const HostPoint& point,
                                  const Tensor& gradient, const ErrorModel& model) {
  return RelativeCheck(oracle, input, point, gradient, model).run();
}

}  // namespace gradcheck::detail
