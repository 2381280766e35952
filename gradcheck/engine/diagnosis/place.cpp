#include <algorithm>
#include <unordered_set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/conditions.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/place.hpp>

namespace gradcheck::detail {
namespace {

constexpr std::size_t kMostConditions = 3;
constexpr int kMostRounds = 8;
constexpr Index kMostIsolated = 3;
// In budgets: the rms error of elements that are right.
constexpr double kQuiet = 0.25;

double rms_used(const Knowns& known) {
  double sum = 0;
  for (const Known& each : known) sum += std::pow(each.budget_used(), 2);
  return std::sqrt(sum / static_cast<double>(std::max<std::size_t>(known.size(), 1)));
}

// An order in which any first few are spread over the whole, starting with the two ends.
std::vector<Index> spread(const std::vector<Index>& sorted, Index count) {
  std::vector<Index> order;
  if (sorted.empty()) return order;
  order = {sorted.back(), sorted.front()};
  for (Index parts = 2; std::ssize(order) < std::min(count, 2 * std::ssize(sorted)); parts *= 2) {
    for (Index k = 1; k < parts; k += 2) order.push_back(sorted[k * std::ssize(sorted) / parts]);
  }
  return order;
}

class Locator {
 public:
  /// With `of_zeros`, an element is wrong if it is zero, even where its budget covers that.
  Locator(Evidence& evidence, bool of_zeros)
      : evidence_(evidence),
        of_zeros_(of_zeros),
        shape_(evidence.shape()),
        uniform_(even_sample(shape_.size(), 1 << 14)) {}

  std::optional<Place> run() {
    sort_known();
    if (wrong_.empty()) return std::nullopt;
    if (std::ranges::count_if(wrong_, &Known::is_sampled) < 8) look_around();
    propose();
    for (int round = 0; round < kMostRounds && !conditions_.empty() && look_closer(round == 0);
         ++round)
      propose();
    for (; !conditions_.empty(); conditions_.pop_back()) {
      if (holds()) return place();
    }
    return of_zeros_ ? std::nullopt : isolated();
  }

 private:
  bool is_inside(Index element) const {
    return std::ranges::all_of(conditions_,
                               [&](const Condition& each) { return each.has(element); });
  }

  // An element is evidence of being right only if an error like the others' would show in it.
  void sort_known() {
    if (of_zeros_) {
      wrong_ = those_of(evidence_.known(), [](const Known& each) {
        return each.is_wrong() || (each.kernel == 0 && each.is_nonzero);
      });
      right_ = those_of(evidence_.known(),
                        [](const Known& each) { return !each.is_wrong() && each.kernel != 0; });
      return;
    }
    wrong_ = those_of(evidence_.known(), &Known::is_wrong);
    if (wrong_.empty()) return;
    std::vector<double> shares;
    for (const Known& each : wrong_)
      shares.push_back(std::abs(each.error()) / std::max(std::abs(each.truth), each.allowed));
    const double share = median(shares);
    const bool is_of_zeros =
        2 * std::ranges::count_if(wrong_, &Known::is_clear) < std::ssize(wrong_);
    right_ = those_of(evidence_.known(), [&](const Known& each) {
      return !each.is_wrong() && (is_of_zeros || share * std::abs(each.truth) > 1.5 * each.allowed);
    });
  }

  // Where nothing is known between two elements, these are the ones to ask about.
  std::vector<Index> candidates() const {
    std::vector<Index> elements = even_sample(shape_.size(), 1 << 17);
    const std::vector<Index> strides = shape_.strides();
    for (const Known& anchor : some_of(wrong_, 8)) {
      for (int axis = 0; axis < shape_.rank(); ++axis) {
        const Index start =
            anchor.element - anchor.element / strides[axis] % shape_[axis] * strides[axis];
        for (const Index index : even_sample(shape_[axis], 1 << 16))
          elements.push_back(start + index * strides[axis]);
      }
    }
    std::erase_if(elements, [&](Index i) { return evidence_.knows(i); });
    return elements;
  }

  // One probe measures an element of each block.
  Index probe_count() {
    if (!evidence_.is_finite()) return 0;
    std::unordered_set<Index> blocks;
    for (const Known& each : wrong_)
      blocks.insert(evidence_.blocks().block_of_element(each.element));
    return blocks.size() >= 8 ? 1 : 8;
  }

  void look_around() {
    if (evidence_.is_by_element()) return;
    const Index worst = std::ranges::max(wrong_, {}, &Known::budget_used).element;
    const std::vector<Index> strides = shape_.strides();
    std::vector<Index> elements;
    for (const Index distance : {1, -1, 2, -2, 8, -8, 64, -64}) {
      for (int axis = 0; axis < shape_.rank(); ++axis) {
        const Index index = worst / strides[axis] % shape_[axis] + distance;
        if (index >= 0 && index < shape_[axis])
          elements.push_back(worst + distance * strides[axis]);
      }
    }
    evidence_.learn(elements, 8);
    sort_known();
  }

  // Measures between the wrong elements and the right ones, and at first inside too.
  bool look_closer(bool is_first) {
    constexpr Index kEach = 64;
    if (evidence_.is_by_element() && std::ssize(evidence_.known()) == shape_.size()) return false;
    const std::vector<Index> unknown = candidates();
    std::vector<std::vector<Index>> lists;
    const auto add = [&](const Key& key, const auto& test) {
      std::vector<Index> chosen;
      std::ranges::copy_if(unknown, std::back_inserter(chosen), test);
      std::ranges::sort(chosen, {}, key.of);
      if (!chosen.empty()) lists.push_back(spread(chosen, kEach));
    };
    for (const Condition& condition : conditions_) {
      add(*condition.key, [&](Index i) {
        return condition.is_in_gap(i) &&
               std::ranges::all_of(conditions_, [&](const Condition& other) {
                 return &other == &condition || other.has(i);
               });
      });
    }
    if (!evidence_.is_by_element() && (is_first || !lists.empty()))
      add(*conditions_.front().key, [&](Index i) { return is_inside(i); });
    std::vector<Index> elements;
    for (Index k = 0; k < kEach; ++k) {
      for (const std::vector<Index>& list : lists) {
        if (k < std::ssize(list)) elements.push_back(list[k]);
      }
    }
    if (elements.empty()) return false;
    evidence_.learn(elements, probe_count());
    sort_known();
    return true;
  }

  // Adds, one by one, the condition that chance is least likely to have given.
  void propose() {
    conditions_.clear();
    keys_ = keys_of(evidence_, wrong_);
    Knowns right = right_;
    std::vector<Index> uniform = uniform_;
    while (conditions_.size() < kMostConditions && !right.empty()) {
      std::optional<Condition> best;
      double least = std::log(4 * kChance);
      for (const Key& key : keys_) {
        for (const Condition& condition : conditions_on(key, wrong_, right)) {
          const Index left = std::ranges::count_if(
              right, [&](const Known& each) { return condition.has(each.element); });
          if (3 * left > 2 * std::ssize(right) || std::ssize(right) - left < 3) continue;
          double chance = log_chance(condition, uniform);
          // A label is one element of its row, so it is as telling that just those are right.
          if (key.kind == Key::Kind::Label && condition.high == 0)
            chance -= static_cast<double>(std::ssize(right) - left) * std::log(shape_[-1]);
          if (chance >= least) continue;
          least = chance;
          best = condition;
        }
      }
      if (!best) return;
      conditions_.push_back(*best);
      std::erase_if(right, [&](const Known& each) { return !best->has(each.element); });
      std::erase_if(uniform, [&](Index i) { return !best->has(i); });
    }
  }

  double log_chance(const Condition& condition, const std::vector<Index>& uniform) const {
    const Key::Kind kind = condition.key->kind;
    const auto inside = std::ranges::count_if(uniform, [&](Index i) { return condition.has(i); });
    // A range of an axis is the likelier fault, so another has to be clearly tighter.
    const double handicap =
        kind == Key::Kind::Axis || kind == Key::Kind::Label || kind == Key::Kind::Diagonal ? 1
                                                                                           : 1.05;
    const double share =
        std::min(1.0, handicap * std::max(static_cast<double>(inside), 0.5) /
                          static_cast<double>(std::max<std::size_t>(uniform.size(), 1)));
    const double alternatives = kind == Key::Kind::Residue || kind == Key::Kind::Value ? 16 : 1;
    const Index parameters = condition.parameter_count();
    return static_cast<double>(std::max<Index>(std::ssize(wrong_) - parameters, 0)) *
               std::log(share) +
           std::log(alternatives * static_cast<double>(1 + parameters));
  }

  bool holds() const {
    const Knowns outside =
        those_of(right_, [&](const Known& each) { return !is_inside(each.element); });
    const Index right_inside = std::ranges::count_if(right_, [&](const Known& each) {
      return is_inside(each.element) && each.budget_used() < 0.5;
    });
    if (wrong_.size() < 2 || right_inside >= std::ssize(wrong_) || rms_used(outside) > kQuiet)
      return false;
    return std::ranges::all_of(conditions_,
                               [&](const Condition& each) { return has_edge(each, outside); });
  }

  // An error that grows with a value passes the budget somewhere, and that is no edge.
  static bool has_edge(const Condition& condition, Knowns outside) {
    constexpr std::size_t kNearest = 16;
    if (condition.key->is_index()) return true;
    std::erase_if(outside, [&](const Known& each) { return condition.has(each.element); });
    std::ranges::sort(outside, {}, [&](const Known& each) {
      const double value = condition.key->of(each.element);
      return std::max(condition.low - value, value - condition.high);
    });
    outside.resize(std::min(outside.size(), kNearest));
    return rms_used(outside) <= kQuiet * 0.8;
  }

  Place place() const {
    Place place{
        conditions_.size() == 1 ? conditions_.front().pattern() : Pattern::Region,
        join(conditions_, " and ", [&](const Condition& each) { return each.text(shape_); }),
        those_of(evidence_.known(), [&](const Known& each) { return is_inside(each.element); })};
    const std::vector<Index> sample =
        even_sample(shape_.size(), evidence_.is_by_element() ? 1 : 1 << 20);
    if (const Index inside = std::ranges::count_if(sample, [&](Index i) { return is_inside(i); });
        inside >= 16)
      place.size = static_cast<double>(inside) / static_cast<double>(sample.size()) *
                   static_cast<double>(shape_.size());
    for (const Condition& condition : conditions_) {
      if (!condition.key->is_index()) place.feature = condition.key->feature;
    }
    return place;
  }

  std::optional<Place> isolated() const {
    if (std::ssize(wrong_) > kMostIsolated ||
        right_.size() < (evidence_.is_by_element() ? 2 : 4) * wrong_.size() ||
        rms_used(right_) > kQuiet)
      return std::nullopt;
    // They may be just the largest of many errors.
    const double least = std::ranges::min(wrong_, {}, &Known::budget_used).budget_used();
    const auto is_near = [&](const Known& each) {
      return !each.is_wrong() && each.budget_used() > least / 3;
    };
    if (std::ranges::any_of(evidence_.known(), is_near)) return std::nullopt;
    const auto name = [&](const Known& each) {
      return "[" + join(shape_.coordinates(each.element), ", ") + "]";
    };
    Place place{Pattern::Isolated, "at " + join(wrong_, " and ", name), wrong_};
    place.is_whole = evidence_.is_by_element();
    if (place.is_whole) return place;
    const Index worst = wrong_.front().element;
    if (std::ranges::none_of(evidence_.known(), [&](const Known& each) {
          return std::abs(each.element - worst) == 1;
        }))
      return std::nullopt;
    place.text += ", but not next to that or in a sample of the rest";
    return place;
  }

  Evidence& evidence_;
  bool of_zeros_;
  const Shape& shape_;
  std::vector<Index> uniform_;
  Knowns wrong_;
  Knowns right_;
  std::vector<Key> keys_;
  std::vector<Condition> conditions_;
};

}  // namespace

std::optional<Place> locate(Evidence& evidence, bool of_zeros) {
  std::optional<Place> place = of_zeros ? Locator(evidence, true).run() : std::nullopt;
  return place ? place : Locator(evidence, false).run();
}

}  // namespace gradcheck::detail
