#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/decide.hpp>
#include <gradcheck/engine/plan/joint_ties.hpp>
#include <gradcheck/engine/plan/tie_screening.hpp>
#include <gradcheck/engine/truth/kinks.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

struct Group {
  /// The part of the residual that a kink does not explain.
  double excess() const {
    return std::max(0.0, std::abs(reading.residual()) - reading.truth.error);
  }

  Direction direction;
  Reading reading;
};

/// A class is the members of a block that have one value. Each block has its own order, in which
/// the classes come at random, the zeros last, and a class's members by position.
class TieScreener {
 public:
  explicit TieScreener(const Subject& subject)
      : subject_(subject),
        values_(subject.variable.values.download()),
        kernel_(subject.kernel.download()),
        roundings_(subject.model.scale().output_rounding.download()),
        weighting_(weigh_by_class()) {}

  TieScreening run(Index group_count) {
    const std::vector<Group> groups = isolate_kinks(first_groups(group_count));
    std::vector<Direction> directions;
    std::vector<Group> worst(subject_.blocks.count());
    for (const Group& group : groups) {
      directions.push_back(group.direction);
      if (is_one_class(group.direction)) classes_.push_back(group);
      Group& held = worst[group.direction.block];
      if (held.direction.size() == 0 || group.excess() > held.excess()) held = group;
    }
    descend(worst);

    const Packing packing(subject_.blocks, weighting_, directions);
    std::vector<Index> numbers(groups.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    numbers = packing.unpack(numbers);
    Screening screening{Screening::Cover::Ties, packing.probes(),
                        std::vector<Reading>(groups.size())};
    for (std::size_t g = 0; g < groups.size(); ++g)
      screening.readings[numbers[g]] = groups[g].reading;

    for (const Group& group : groups) {
      if (!group.reading.truth.kink || group.direction.size() == 1) continue;
      for (const Index i : claim_of(group).elements)
        screening.kinked_members.push_back(
            {i, kernel_[i], budget_of(i) / (kernel_[i] == 0 ? 16 : 1)});
    }

    std::vector<Index> singles;
    for (const Group& group : classes_) {
      if (group.direction.size() == 1)
        singles.push_back(element(group.direction, group.direction.begin));
    }
    std::ranges::sort(singles);
    singles.erase(std::unique(singles.begin(), singles.end()), singles.end());
    screening.elements = measure_elements(subject_, singles, subject_.accuracy());
    std::optional<Fault> fault = judge_classes(screening.tie_budget);
    return {std::move(screening), std::move(fault)};
  }

 private:
  Weighting weigh_by_class() {
    const Blocks& blocks = subject_.blocks;
    std::vector<double> weights = random_weights(subject_).download();
    const Random random = subject_.random.stream("classes");
    std::vector<std::pair<std::uint64_t, Index>> members(blocks.size());
    for (Index block = 0; block < blocks.count(); ++block) {
      const Index start = blocks.start(block);
      for (Index m = 0; m < blocks.size(); ++m) {
        const double value = values_[start + blocks.offsets()[m]];
        members[m] = {value == 0 ? UINT64_MAX : random.bits(std::bit_cast<Index>(value)),
                      blocks.offsets()[m]};
      }
      std::ranges::sort(members);
      for (Index first = 0, last = 0; first < blocks.size(); first = last) {
        double weight = HUGE_VAL;
        for (; last < blocks.size() && members[last].first == members[first].first; ++last) {
          const double own = weights[start + members[last].second];
          if (std::abs(own) < std::abs(weight)) weight = own;
        }
        for (Index m = first; m < last; ++m) {
          weights[start + members[m].second] = weight;
          order_.push_back(members[m].second);
          starts_class_.push_back(m == first);
        }
      }
    }
    weights_ = weights;
    return {{subject_.executor(), order_},
            subject_.executor().upload(std::move(weights)),
            subject_.kernel};
  }

  Index element(const Direction& direction, Index member) const {
    return subject_.blocks.start(direction.block) + order_[member];
  }

  // The first start of a class from `member` on, or `end`.
  Index next_class(Index member, Index end) const {
    while (member < end && !starts_class_[member]) ++member;
    return member;
  }

  bool is_one_class(const Direction& direction) const {
    return next_class(direction.begin + 1, direction.end) == direction.end;
  }

  // Between classes, if it has several.
  std::array<Direction, 2> halves(const Direction& whole) const {
    Index cut = whole.begin + whole.size() / 2;
    if (const Index next = next_class(cut, whole.end); next < whole.end) {
      cut = next;
    } else if (!is_one_class(whole)) {
      while (!starts_class_[cut]) --cut;
    }
    return {{{whole.block, whole.begin, cut}, {whole.block, cut, whole.end}}};
  }

  std::vector<Direction> first_groups(Index count) const {
    const Index size = subject_.blocks.size();
    std::vector<Direction> groups;
    for (Index block = 0; block < subject_.blocks.count(); ++block) {
      const Direction whole{block, block * size, (block + 1) * size};
      Index zeros = whole.end;
      while (zeros > whole.begin && values_[element(whole, zeros - 1)] == 0) --zeros;
      for (Index begin = whole.begin, g = 1; begin < zeros; ++g) {
        const Index end =
            next_class(std::max(begin + 1, whole.begin + g * (zeros - whole.begin) / count), zeros);
        groups.push_back({block, std::exchange(begin, end), end});
      }
      if (zeros < whole.end) groups.push_back({block, zeros, whole.end});
    }
    return groups;
  }

  std::vector<Group> measure(const std::vector<Direction>& directions) const {
    const Packing packing(subject_.blocks, weighting_, directions);
    const std::vector<Reading> readings = packing.unpack(read(subject_, packing.probes()));
    std::vector<Group> groups;
    groups.reserve(readings.size());
    for (const Reading& reading : readings) groups.push_back({directions[groups.size()], reading});
    return groups;
  }

  // A kink that is left, as at a clamp's bound, would blur its whole group.
  std::vector<Group> isolate_kinks(std::vector<Direction> pending) const {
    std::vector<Group> groups;
    while (!pending.empty()) {
      for (const Group& group : measure(std::exchange(pending, {}))) {
        if (group.reading.truth.kink && !is_one_class(group.direction)) {
          std::ranges::copy(halves(group.direction), std::back_inserter(pending));
        } else {
          groups.push_back(group);
        }
      }
    }
    return groups;
  }

  // Equal values need not be tied, so it goes on inside a class until a cut meets a kink.
  void descend(std::vector<Group> open) {
    while (true) {
      std::erase_if(open, [](const Group& group) { return group.direction.size() == 1; });
      if (open.empty()) return;
      std::vector<Direction> directions;
      for (const Group& group : open)
        std::ranges::copy(halves(group.direction), std::back_inserter(directions));
      const std::vector<Group> parts = measure(directions);
      std::vector<Group> next;
      for (std::size_t g = 0; g < open.size(); ++g) {
        const Group& worse =
            parts[2 * g + (parts[2 * g + 1].excess() > parts[2 * g].excess() ? 1 : 0)];
        const bool cut_a_tie =
            is_one_class(open[g].direction) &&
            (parts[2 * g].reading.truth.kink || parts[2 * g + 1].reading.truth.kink);
        if (cut_a_tie && worse.excess() == 0) continue;
        if (is_one_class(worse.direction)) classes_.push_back(worse);
        next.push_back(worse);
      }
      open = std::move(next);
    }
  }

  double budget_of(Index i) const {
    return subject_.model.rule()
        .budget({.value = kernel_[i]}, roundings_.empty() ? 0 : roundings_[i])
        .failing;
  }

  // An exact zero carries no rounding, and equal shares of a gradient round alike.
  TiedClaim claim_of(const Group& group) const {
    const BudgetRule& rule = subject_.model.rule();
    TiedClaim claim{{}, 0, 0};
    double squared_budgets = std::pow(rule.budget({}, 0).failing / rule.typical, 2);
    for (Index member = group.direction.begin; member < group.direction.end; ++member) {
      const Index i = element(group.direction, member);
      claim.elements.push_back(i);
      claim.kernel += kernel_[i];
      if (kernel_[i] == 0) continue;
      squared_budgets += std::pow(budget_of(i) / rule.typical, 2);
    }
    const Estimate truth = group.reading.truth.scaled(1 / weights_[claim.elements[0]]);
    claim.budget =
        std::max(rule.typical * std::sqrt(squared_budgets), rule.budget(truth, 0).failing);
    return claim;
  }

  // Raises `coarsest` to the error that passes in each class, relative to a typical element.
  std::optional<Fault> judge_classes(double& coarsest) const {
    const double typical = subject_.model.scale().typical;
    // The smallest come last, and locate a fault best.
    for (auto group = classes_.rbegin(); group != classes_.rend(); ++group) {
      if (group->direction.size() == 1) continue;
      TiedClaim claim = claim_of(*group);
      double largest = 0;
      for (const Index i : claim.elements) largest = std::max(largest, std::abs(kernel_[i]));
      const double size = reference_size(typical, std::max(largest, std::abs(claim.kernel)));
      const double excess = group->excess() / std::abs(weights_[claim.elements[0]]);
      const double passing = std::min(claim.budget, subject_.model.rule().believable_share * size);
      coarsest = std::max(coarsest, std::clamp(excess, passing, claim.budget) / size);
      if (excess <= claim.budget) continue;
      const SlopeRange range = valid_ranges(subject_, {&claim, 1}).front();
      const Decision decision = decide(claim.kernel, range, claim.budget, subject_.model.format());
      if (decision.verdict == Verdict::Fail) return describe(std::move(claim), range);
      if (decision.reason) coarsest = HUGE_VAL;
    }
    return std::nullopt;
  }

  Fault describe(TiedClaim claim, const SlopeRange& range) const {
    const Index count = std::ssize(claim.elements);
    std::ranges::sort(claim.elements, {}, [&](Index i) { return std::pair(kernel_[i] == 0, i); });
    claim.elements.resize(std::min<Index>(count, Fault::kListed));
    const Variable& x = subject_.variable;
    const std::string names = join(claim.elements, ", ", [&](Index i) {
      return fmt::format("{}[{}]", x.name, join(x.shape.coordinates(i), ", "));
    });
    return {x.name, describe_wrong_tie(count, names, claim.kernel, range.nearest_to(claim.kernel)),
            count};
  }

  const Subject& subject_;
  std::vector<double> values_;
  std::vector<double> kernel_;
  std::vector<double> roundings_;
  std::vector<double> weights_;
  /// The blocks' orders end to end, and for each place in them whether a class starts there.
  std::vector<Index> order_;
  std::vector<bool> starts_class_;
  Weighting weighting_;
  /// The classes and parts of classes that were measured by themselves.
  std::vector<Group> classes_;
};

}  // namespace

TieScreening screen_with_ties(const Subject& subject, Index groups) {
  return TieScreener(subject).run(groups);
}

}  // namespace gradcheck::detail
