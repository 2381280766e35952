#include <algorithm>
#include <numeric>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/counted_terms.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>

namespace gradcheck::detail {
namespace {

constexpr double kSlack = 0.1;

/// Some indices of one axis of the output, or if `axis` is its rank, some positions.
struct Range {
  Index index_of(Index position) const { return position / stride % extent; }
  bool has(Index position) const {
    return (index_of(position) >= begin && index_of(position) < end) != is_inverted;
  }

  int axis;
  Index stride;
  Index extent;
  Index begin = 0;
  Index end = 0;
  bool is_inverted = false;
};

struct Miscount {
  Range range;
  /// -1 if they are dropped, and 1 if they are doubled.
  double excess = 0;
  /// Over the witnesses, the squares of the share of each one's error that is left.
  double left = HUGE_VAL;
};

class RangeSearch {
 public:
  /// With `spares_own`, the term of an element's own upstream gradient is taken to be right: it is
  /// no part of a row's sum.
  RangeSearch(const Terms& terms, bool spares_own) : terms_(terms), spares_own_(spares_own) {}

  std::optional<Diagnosis> run() const {
    const Shape& shape = terms_.shape();
    const std::vector<Index> strides = shape.strides();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (auto diagnosis = test(best_in({axis, strides[axis], shape[axis]}))) return diagnosis;
    }
    return shape.rank() > 1 ? test(best_in({shape.rank(), 1, shape.size()})) : std::nullopt;
  }

 private:
  std::optional<Diagnosis> test(const Miscount& found) const {
    const auto fits = [&](const Range& range) {
      const auto predict = [&](const Known& witness) {
        return found.excess * sum(witness, range, [&](Index j) { return terms_.upstream().at(j); });
      };
      return explains(terms_.witnesses, predict, {.slack = kSlack, .outliers = 0.1});
    };
    if (found.excess == 0 || !fits(found.range) || !is_confirmed(found.range, found.excess))
      return std::nullopt;
    // Terms that are zero or small leave the edges open, and the kernel settles them.
    Range range = found.range;
    range.begin = farthest(found, range.begin, -1);
    range.end = farthest(found, range.end - 1, range.extent) + 1;
    // Unless the terms' values decide which one it is.
    if (!fits(range)) range = found.range;
    Range rest = range;
    rest.is_inverted = true;
    if (!is_confirmed(rest, 0)) return std::nullopt;
    return Diagnosis{found.excess < 0 ? Pattern::DroppedTerms : Pattern::DoubledTerms,
                     fmt::format("a sum {} the terms of {} at {}",
                                 found.excess < 0 ? "leaves out" : "counts twice", terms_.name(),
                                 describe(range, found.range))};
  }

  bool counts(const Known& witness, const Term& term) const {
    return !spares_own_ || term.position != witness.element;
  }

  double sum(const Known& witness, const Range& range, const Upstream& upstream,
             int power = 1) const {
    double total = 0;
    for (const Term& term : terms_.of(witness)) {
      if (counts(witness, term) && range.has(term.position))
        total += std::pow(term.slope * upstream(term.position), power);
    }
    return total;
  }

  // Tries each head, each tail, and each tile whose length is a power of two.
  Miscount best_in(Range range) const {
    Miscount best{};
    const Knowns& witnesses = terms_.witnesses;
    std::vector<Index> indices;
    const auto each_term = [&](const auto& visit) {
      for (std::size_t w = 0; w < witnesses.size(); ++w) {
        for (const Term& term : terms_.of(witnesses[w])) {
          const double value = term.slope * terms_.upstream().at(term.position);
          if (value != 0 && counts(witnesses[w], term))
            visit(w, range.index_of(term.position), value);
        }
      }
    };
    each_term([&](std::size_t, Index index, double) { indices.push_back(index); });
    std::ranges::sort(indices);
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
    const auto rank_of = [&](Index index) {
      return std::ranges::lower_bound(indices, index) - indices.begin();
    };
    const Index count = std::ssize(indices);
    if (count > Index{1} << 18) return best;
    // Per witness: the sum of its terms before each index, as a share of its error.
    std::vector<std::vector<double>> sums(witnesses.size(), std::vector<double>(count + 1));
    each_term([&](std::size_t w, Index index, double value) {
      sums[w][rank_of(index) + 1] += value / witnesses[w].error();
    });
    for (std::vector<double>& each : sums) std::partial_sum(each.begin(), each.end(), each.begin());

    const auto consider = [&](Index first, Index last) {
      for (const double excess : {-1, 1}) {
        double left = 0;
        for (const std::vector<double>& each : sums)
          left += std::pow(1 - excess * (each[last] - each[first]), 2);
        // Of two that fit alike, the first is the shorter.
        if (!(left + 1e-6 < 0.8 * best.left)) continue;
        range.begin = indices[first];
        range.end = indices[last - 1] + 1;
        best = {range, excess, left};
      }
    };
    for (Index tile = 1; tile < range.extent; tile *= 2) {
      for (Index first = 0; first < count;) {
        const Index last = rank_of((indices[first] / tile + 1) * tile);
        if (last - first < range.extent && (tile == 1 || last - first > 1)) consider(first, last);
        first = last;
      }
    }
    for (Index length = 2; length <= std::min(count, range.extent - 1); ++length) {
      consider(count - length, count);
      consider(0, length);
    }
    return best;
  }

  // With an upstream gradient that is zero outside the range, nothing else rounds.
  bool is_confirmed(const Range& range, double excess) const {
    const Upstream signs = terms_.signs();
    const bool is_long = terms_.is_elementwise() && terms_.of(terms_.witnesses.front()).size() > 16;
    const auto upstream = [&](Index j) {
      // An element's own term would hide the rest.
      const bool is_spared =
          (spares_own_ || (range.is_inverted && is_long)) && terms_.by_element.contains(j);
      return range.has(j) && !is_spared ? signs(j) : 0;
    };
    const Tensor kernel = terms_.kernel_at(upstream);
    Index telling = 0;
    Index fitting = 0;
    for (const Known& witness : terms_.witnesses) {
      const double norm = std::sqrt(sum(witness, range, upstream, 2));
      if (norm == 0) continue;
      ++telling;
      const double expected = (1 + excess) * sum(witness, range, upstream);
      fitting += std::abs(kernel.at(witness.element) - expected) <= kSlack * norm ? 1 : 0;
    }
    return 4 * fitting > 3 * telling;
  }

  // The index nearest to `right` that is miscounted too.
  Index farthest(const Miscount& found, Index wrong, Index right) const {
    Range slice = found.range;
    for (bool is_first = true; std::abs(wrong - right) > 1; is_first = false) {
      slice.begin = is_first ? wrong + (right > wrong ? 1 : -1) : std::midpoint(wrong, right);
      slice.end = slice.begin + 1;
      (is_confirmed(slice, found.excess) ? wrong : right) = slice.begin;
    }
    return wrong;
  }

  // As a slice in Python. Another axis has an index if the witnesses show only that one.
  std::string describe(const Range& range, const Range& seen) const {
    const Shape& shape = terms_.shape();
    const auto element = [&](Index j) { return "[" + join(shape.coordinates(j), ", ") + "]"; };
    const bool is_single = range.end - range.begin == 1;
    if (range.axis == shape.rank())
      return element(range.begin) + (is_single ? "" : " to " + element(range.end - 1));
    const std::vector<Index> strides = shape.strides();
    std::vector<std::string> parts;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      std::set<Index> indices;
      for (const Known& witness : terms_.witnesses) {
        for (const Term& term : terms_.of(witness)) {
          if (indices.size() < 2 && seen.has(term.position) &&
              terms_.upstream().at(term.position) != 0)
            indices.insert(term.position / strides[axis] % shape[axis]);
        }
      }
      if (axis == range.axis) {
        parts.push_back(is_single ? std::to_string(range.begin)
                                  : fmt::format("{}:{}", range.begin, range.end));
      } else {
        parts.push_back(indices.size() == 1 && shape[axis] > 1 ? std::to_string(*indices.begin())
                                                               : ":");
      }
    }
    return "[" + join(parts, ", ") + "]";
  }

  const Terms& terms_;
  bool spares_own_;
};

// As under a causal mask that only the backward pass has, or that is off by one.
std::optional<Diagnosis> as_masked(const Terms& terms) {
  const Shape& shape = terms.shape();
  const Shape& own = terms.failed.gradient.shape();
  if (own.rank() != shape.rank()) return std::nullopt;
  const std::vector<Index> strides = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    for (const auto& [side, name] :
         {std::pair{-1, "below"}, std::pair{1, "above"}, std::pair{0, "equal to"}}) {
      const auto error_at = [&, side = side](const Known& witness, const Upstream& upstream) {
        const Index index = own.coordinates(witness.element)[axis];
        double dropped = 0;
        for (const Term& term : terms.of(witness)) {
          const Index distance = term.position / strides[axis] % shape[axis] - index;
          if (std::clamp<Index>(distance, -1, 1) == side)
            dropped += term.slope * upstream(term.position);
        }
        return -dropped;
      };
      if (!terms.are_explained_by(error_at, 16)) continue;
      return Diagnosis{
          Pattern::DroppedTerms,
          fmt::format("each element lacks the terms of {} whose index on axis {} is {} its own",
                      terms.name(), axis, name)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Diagnosis> as_overwritten(const Terms& terms) {
  const double tolerance = 2 * terms.failed.model.rule().unit + 0x1p-16;
  double chance = 1;
  // One term that dwarfs the rest is also what a formula gives that lacks a small part.
  bool has_rival = false;
  for (const Known& witness : terms.witnesses) {
    bool is_a_term = false;
    Index alike = 0;
    Index rivals = 0;
    for (const Term& term : terms.of(witness)) {
      const double ratio = term.slope * terms.upstream().at(term.position) / witness.kernel;
      is_a_term = is_a_term || std::abs(ratio - 1) <= tolerance;
      rivals += std::abs(ratio) > 0.25 ? 1 : 0;
      alike += ratio > 0.5 && ratio < 2 ? 1 : 0;
    }
    if (!is_a_term) return std::nullopt;
    chance *= std::min(1.0, 2 * tolerance * static_cast<double>(alike));
    has_rival = has_rival || rivals > 1;
  }
  if (chance > kChance || !has_rival) return std::nullopt;
  if (terms.witnesses.size() < 3) {
    return Diagnosis{Pattern::Overwritten,
                     "a wrong element is just one of its terms: it is overwritten where it should "
                     "accumulate, or a sum leaves out the others"};
  }
  return Diagnosis{Pattern::Overwritten,
                   "overwritten where it should accumulate: a wrong element is one of its terms, "
                   "not their sum"};
}

std::optional<Diagnosis> as_miscounted(const Terms& terms) {
  const auto is_sum = [&](const Known& witness) { return terms.of(witness).size() > 1; };
  if (std::ranges::none_of(terms.witnesses, is_sum)) return std::nullopt;
  std::optional<Diagnosis> diagnosis = RangeSearch(terms, false).run();
  if (!diagnosis && terms.is_elementwise()) diagnosis = RangeSearch(terms, true).run();
  return diagnosis ? diagnosis : as_masked(terms);
}

}  // namespace gradcheck::detail
