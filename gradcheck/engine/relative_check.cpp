#include <algorithm>
#include <cfloat>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/relative_check.hpp>
#include <gradcheck/engine/structure.hpp>

namespace gradcheck::detail {
namespace {

// Each block gets as many probes as keep probes times elements within this, and at least four.
constexpr Index kWork = Index{1} << 11;
constexpr Index kLeastProbes = 4;
// Real's rounding, with seven bits in hand.
constexpr double kNoise = 0x1p-185;

/// At most one element of each block.
using Probe = std::vector<Index>;

class RelativeCheck {
 public:
  RelativeCheck(Oracle& oracle, int input, const HostPoint& point, const Tensor& gradient,
                const ErrorModel& model)
      : oracle_(oracle),
        problem_(oracle.problem()),
        input_(input),
        point_(point),
        gradient_(gradient.values()),
        model_(model),
        blocks_(find_blocks(oracle, input, 0x1p-12)),
        here_(evaluator_at(point)),
        outputs_(here_->outputs().download()) {
    for (const Slot& slot : problem_.outputs)
      output_dtypes_.insert(output_dtypes_.end(), slot.shape.size(), slot.dtype);
  }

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
      return Judgement::inconclusive(fmt::format(
          "{} of {} look inaccurate together, but the worst do not alone; use a smaller case",
          count_of(std::ssize(wrong), "element"), x.name));
    }
    return {resolved == 0 ? Verdict::Skipped : Verdict::Pass};
  }

 private:
  std::unique_ptr<Evaluator> evaluator_at(const HostPoint& point) const {
    Evaluator::Point arrays;
    for (const std::vector<double>& values : point)
      arrays.push_back(problem_.executor.upload(values));
    return Evaluator::in_real(arrays, problem_, oracle_.budget());
  }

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

  // Far below the element's own size and below 1, and yet well inside Real's digits.
  static double step_at(double value) {
    const int exponent = value == 0 ? 0 : std::ilogb(value);
    return std::ldexp(1.0, std::max({std::min(exponent, 0) - 56, exponent - 140, -1000}));
  }

  // An estimate's error is infinite at a kink, and where an output is beyond its dtype's range.
  std::vector<Estimate> measure(Evaluator& evaluator, const Probe& probe) const {
    const std::vector<double>& values = point_[input_];
    std::array<std::vector<double>, 2> changes;
    Coordinates x = problem_.inputs[input_].coordinates;
    x.values = values.data();
    const auto can_move = [&](Index i) {
      return std::isfinite(values[i]) && x.room_both_ways(i) > 2 * step_at(values[i]);
    };
    evaluator.run(
        input_, 2,
        [&](Index side, double* distances) {
          std::fill_n(distances, values.size(), 0);
          for (const Index i : probe)
            distances[i] = can_move(i) ? (side == 0 ? 1 : -1) * step_at(values[i]) : 0;
        },
        [&](Index side, const DeviceArray<double>& change, Index) {
          changes[side] = change.download();
        });

    std::vector<Estimate> estimates(probe.size());
    for (std::size_t k = 0; k < probe.size(); ++k) {
      if (can_move(probe[k])) estimates[k] = sum_changes(probe[k], changes[0], changes[1]);
    }
    return estimates;
  }

  Estimate sum_changes(Index element, const std::vector<double>& ahead,
                       const std::vector<double>& behind) const {
    const double value = point_[input_][element];
    const double step = step_at(value);
    Estimate estimate{0, 0};
    double gap = 0;
    double largest = 0;
    bool is_in_range = true;
    for (const Index j : blocks_.outputs_of(blocks_.block_of_element(element))) {
      const double weight = std::abs(problem_.upstream.data()[j]);
      if (weight == 0) continue;
      const double term = (ahead[j] - behind[j]) / (2 * step);
      estimate.error += kNoise * weight * std::max(std::abs(outputs_[j]), 1.0) / step;
      if (ahead[j] == 0 && behind[j] == 0) continue;
      estimate.value += term;
      estimate.terms = std::hypot(estimate.terms, term);
      ++estimate.term_count;
      gap += std::abs(ahead[j] + behind[j]) / step;
      if (std::abs(term) < largest) continue;
      largest = std::abs(term);
      const FloatFormat format = float_format(output_dtypes_[j]);
      is_in_range = outputs_[j] == 0 || (std::abs(outputs_[j]) >= format.smallest_normal &&
                                         std::abs(outputs_[j]) < format.largest / 2);
      // The step at a huge value is long, and suits only a function that changes on that scale.
      if (std::abs(value) > 0x1p100 &&
          std::abs(term * value) > 0x1p12 * weight * std::abs(outputs_[j]))
        is_in_range = false;
    }
    // At a huge value, a reference that does not move may have cancelled all its digits.
    const bool is_blind = estimate.term_count == 0 && std::abs(value) > 0x1p80;
    const bool is_smooth = gap <= 0x1p-16 * estimate.terms + 4 * estimate.error;
    if (!is_in_range || is_blind || !is_smooth || !(estimate.terms < model_.format().largest / 8))
      return {};
    estimate.error += gap;
    return estimate;
  }

  // A kernel's own intermediate values may underflow a little before its result does.
  double budget(const Estimate& truth) const {
    BudgetRule rule = model_.rule();
    rule.typical = 0;
    const double flushed = 256 * (rule.accumulator_unit() < kF32Unit ? DBL_MIN : FLT_MIN);
    return rule.budget(truth, 0).full + flushed + truth.error;
  }

  // How far each true gradient moves when the inputs move by the roundings that a kernel is
  // allowed.
  std::vector<double> drifts(const Probe& probe, const std::vector<Estimate>& truths) {
    constexpr Index kDraws = 4;
    for (Index draw = std::ssize(shifted_); draw < kDraws; ++draw) {
      HostPoint point = point_;
      for (Index input = 0; input < std::ssize(point); ++input) {
        if (!problem_.inputs[input].differentiable) continue;
        Coordinates x = problem_.inputs[input].coordinates;
        x.values = point_[input].data();
        problem_.executor.for_each(
            std::ssize(point[input]),
            pass::Shift{x, problem_.random.stream("drift").stream(draw).stream(input),
                        kWideElement * model_.rule().accumulator_unit(), point[input].data()});
      }
      shifted_.push_back(evaluator_at(point));
    }
    std::vector<double> drifts(probe.size());
    for (const auto& evaluator : shifted_) {
      const std::vector<Estimate> moved = measure(*evaluator, probe);
      for (std::size_t k = 0; k < probe.size(); ++k) {
        const double drift = std::abs(moved[k].value - truths[k].value);
        const bool has_lost_it =
            std::isinf(moved[k].error) || drift > truths[k].terms / 16 + truths[k].error;
        drifts[k] = has_lost_it ? HUGE_VAL : std::max(drifts[k], drift);
      }
    }
    return drifts;
  }

  std::vector<std::pair<Index, WrongElement>> judge(const Probe& probe, Index& resolved) {
    const std::vector<Estimate> truths = measure(*here_, probe);
    Probe suspects;
    std::vector<Estimate> suspects_truths;
    for (std::size_t k = 0; k < probe.size(); ++k) {
      if (!std::isfinite(truths[k].error)) continue;
      ++resolved;
      if (std::abs(gradient_[probe[k]] - truths[k].value) <= budget(truths[k])) continue;
      suspects.push_back(probe[k]);
      suspects_truths.push_back(truths[k]);
    }
    std::vector<std::pair<Index, WrongElement>> wrong;
    if (suspects.empty()) return wrong;
    const std::vector<double> excuses = drifts(suspects, suspects_truths);
    for (std::size_t k = 0; k < suspects.size(); ++k) {
      const double actual = gradient_[suspects[k]];
      const double error =
          std::isfinite(actual) ? std::abs(actual - suspects_truths[k].value) : DBL_MAX;
      const double used = error / (budget(suspects_truths[k]) + excuses[k]);
      if (used > 1)
        wrong.push_back({suspects[k],
                         {problem_.inputs[input_].shape.coordinates(suspects[k]), actual,
                          suspects_truths[k].value, std::isfinite(actual) ? used : HUGE_VAL}});
    }
    return wrong;
  }

  Oracle& oracle_;
  const Problem& problem_;
  int input_;
  const HostPoint& point_;
  std::vector<double> gradient_;
  const ErrorModel& model_;
  Blocks blocks_;
  std::unique_ptr<Evaluator> here_;
  std::vector<double> outputs_;
  std::vector<DType> output_dtypes_;
  std::vector<std::unique_ptr<Evaluator>> shifted_;
};

}  // namespace

Judgement check_relative_accuracy(Oracle& oracle, int input, const HostPoint& point,
                                  const Tensor& gradient, const ErrorModel& model) {
  return RelativeCheck(oracle, input, point, gradient, model).run();
}

}  // namespace gradcheck::detail
