#include <algorithm>
#include <numeric>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/formulas.hpp>
#include <gradcheck/engine/diagnosis/stray_terms.hpp>

namespace gradcheck::detail {
namespace {

struct Misreading {
  std::string text;
  /// The position that is read in place of one. Outside the tensor for zero.
  std::function<Index(Index)> source;
};

std::vector<Misreading> misreadings_of(const Shape& shape) {
  std::vector<Misreading> all{{"its first element for every other", [](Index) { return 0; }}};
  const std::vector<Index> strides = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Index stride = strides[axis];
    const Index extent = shape[axis];
    const auto add = [&](std::string_view text, auto index_for) {
      all.push_back({fmt::format(fmt::runtime(text), axis), [=](Index j) {
                       const Index index = j / stride % extent;
                       const Index other = index_for(index);
                       return other < 0 || other >= extent ? -1 : j + (other - index) * stride;
                     }});
    };
    if (extent < 2) continue;
    add("index 0 of axis {} for every other, as with a stride of 0",
        [](Index) { return Index{0}; });
    add("the last index of axis {} for every other", [=](Index) { return extent - 1; });
    add("the index before the right one, on axis {}", [](Index index) { return index - 1; });
    add("the index after the right one, on axis {}", [](Index index) { return index + 1; });
    add("axis {} in reverse", [=](Index index) { return extent - 1 - index; });
  }
  if (shape.rank() < 2) return all;
  for (const Index width : {shape[-1], shape[-2]}) {
    all.push_back({"its last two axes transposed", [width, area = shape[-1] * shape[-2]](Index j) {
                     const Index i = j % area;
                     return j - i + i % width * (area / width) + i / width;
                   }});
  }
  return all;
}

std::string describe(const std::set<Index>& indices) {
  if (indices.size() == 1) return fmt::format("index {}", *indices.begin());
  if (indices.size() <= 4) return "indices " + join(indices, ", ");
  return fmt::format("indices from {} to {}", *indices.begin(), *indices.rbegin());
}

// The slices of an axis that a witness has terms in.
std::set<Index> reach_of(const Terms& terms, const Known& witness, int axis) {
  const Index stride = terms.shape().strides()[axis];
  std::set<Index> reach;
  for (const Term& term : terms.of(witness))
    reach.insert(term.position / stride % terms.shape()[axis]);
  return reach;
}

// A slice outside `reach` that gives the witness a good part of its error.
std::optional<Index> foreign_slice(const Terms& terms, const Known& witness, int axis,
                                   const std::set<Index>& reach) {
  const Index stride = terms.shape().strides()[axis];
  const Index extent = terms.shape()[axis];
  const auto taken_from = [&](Index begin, Index end) {
    const auto masked = [&](Index j) {
      const Index index = j / stride % extent;
      return index >= begin && index < end && !reach.contains(index) ? terms.upstream().at(j) : 0;
    };
    return terms.kernel_at(masked).at(witness.element);
  };
  Index begin = 0;
  Index end = extent;
  double taken = taken_from(begin, end);
  if (!(std::abs(taken) > std::abs(witness.error()) / 8)) return std::nullopt;
  while (end - begin > 1) {
    const Index middle = std::midpoint(begin, end);
    const double first = taken_from(begin, middle);
    const bool is_in_first = std::abs(first) > std::abs(taken - first);
    (is_in_first ? end : begin) = middle;
    taken = is_in_first ? first : taken - first;
  }
  // A kernel that is not linear in the upstream gradient leads the search astray.
  const bool is_confirmed = std::abs(taken_from(begin, end) - taken) < std::abs(taken) / 4;
  return is_confirmed ? std::optional(begin) : std::nullopt;
}

}  // namespace

std::optional<Diagnosis> as_misread(const Terms& terms) {
  const std::vector<Misreading> misreadings = misreadings_of(terms.shape());
  for (const Misreading& misreading : misreadings) {
    const auto error_at = [&](const Known& witness, const Upstream& upstream) {
      double error = 0;
      for (const Term& term : terms.of(witness)) {
        const Index source = misreading.source(term.position);
        error += term.slope * ((source < 0 ? 0 : upstream(source)) - upstream(term.position));
      }
      return error;
    };
    if (terms.are_explained_by(error_at, static_cast<double>(misreadings.size())))
      return Diagnosis{Pattern::MisreadUpstream, fmt::format("{} is misread: the kernel takes {}",
                                                             terms.name(), misreading.text)};
  }
  return std::nullopt;
}

std::optional<Diagnosis> as_foreign(const Terms& terms) {
  const Knowns tried(terms.witnesses.begin(),
                     terms.witnesses.begin() + std::min<Index>(std::ssize(terms.witnesses), 2));
  for (const Known& witness : tried) {
    for (int axis = 0; axis < terms.shape().rank(); ++axis) {
      const std::set<Index> reach = reach_of(terms, witness, axis);
      if (reach.empty() || std::ssize(reach) == terms.shape()[axis]) continue;
      const std::optional<Index> slice = foreign_slice(terms, witness, axis, reach);
      if (!slice) continue;
      return Diagnosis{
          Pattern::MisreadUpstream,
          fmt::format("terms come from the wrong place on axis {} of {}: element [{}] depends on "
                      "index {}, and should only on {}",
                      axis, terms.name(),
                      join(terms.failed.gradient.shape().coordinates(witness.element), ", "),
                      *slice, describe(reach))};
    }
  }
  return std::nullopt;
}

std::optional<Diagnosis> as_wrong_weights(const Terms& terms) {
  constexpr std::size_t kMostTerms = 9;
  constexpr std::size_t kMostShown = 4;
  const Known& witness = terms.witnesses.front();
  const std::vector<Term>& all = terms.of(witness);
  if (all.size() < 2 || all.size() > kMostTerms) return std::nullopt;
  const double size = std::ldexp(1.0, std::ilogb(terms.signs()(0)));
  const double tolerance = std::max(terms.failed.model.relative_budget(), 0x1p-10);
  std::vector<std::string> wrong;
  double sum = 0;
  for (const Term& term : all) {
    const double weight = terms.kernel_at([&](Index j) { return j == term.position ? size : 0; })
                              .at(witness.element) /
                          size;
    sum += (weight - term.slope) * terms.upstream().at(term.position);
    if (std::abs(weight - term.slope) <= tolerance * std::abs(term.slope)) continue;
    wrong.push_back(fmt::format("at [{}] by {:.4g} instead of {:.4g}",
                                join(terms.shape().coordinates(term.position), ", "), weight,
                                term.slope));
  }
  if (wrong.empty() || !(std::abs(sum - witness.error()) <= std::abs(witness.error()) / 4))
    return std::nullopt;
  const std::size_t count = wrong.size();
  wrong.resize(std::min(count, kMostShown));
  return Diagnosis{
      Pattern::WrongFactor,
      fmt::format("element [{}] has a wrong weight in {} of its {} terms: it multiplies {} {}{}",
                  join(terms.failed.gradient.shape().coordinates(witness.element), ", "), count,
                  all.size(), terms.name(), join(wrong, ", "), count > kMostShown ? ", ..." : "")};
}

std::optional<Diagnosis> as_wrong_sum(const Terms& terms) {
  if (!terms.is_elementwise()) return std::nullopt;
  // Mostly the own term has the steepest slope. No two witnesses share a sum.
  Knowns witnesses;
  Index others = 0;
  std::map<Index, double> own;
  for (const Known& witness : terms.witnesses) {
    const std::vector<Term>& all = terms.of(witness);
    const auto is_taken = [&](const Term& term) { return own.contains(term.position); };
    if (all.size() < 4 || std::ranges::any_of(all, is_taken)) continue;
    const Term steepest =
        std::ranges::max(all, {}, [](const Term& term) { return std::abs(term.slope); });
    others += steepest.position == witness.element ? 0 : 1;
    if (steepest.position != witness.element) continue;
    own[witness.element] = steepest.slope * terms.upstream().at(witness.element);
    witnesses.push_back(witness);
  }
  if (std::ssize(witnesses) <= others) return std::nullopt;
  const Tensor alone =
      terms.kernel_at([&](Index j) { return own.contains(j) ? terms.upstream().at(j) : 0; });
  Knowns rests;
  std::vector<double> shares;
  std::vector<double> relative_shares;
  for (const Known& each : witnesses) {
    const double truth = own[each.element];
    const double kernel = alone.at(each.element);
    rests.push_back({each.element, each.kernel - kernel, each.truth - truth, each.allowed, false});
    shares.push_back(std::abs((kernel - truth) / each.error()));
    relative_shares.push_back(truth == 0 ? 0
                                         : shares.back() * std::abs(rests.back().truth / truth));
  }
  if (!(median(shares) < 0.5 && median(relative_shares) < 0.125)) return std::nullopt;

  std::vector<std::string> axes;
  for (int axis = 0; axis < terms.shape().rank(); ++axis) {
    if (reach_of(terms, witnesses.front(), axis).size() > 1) axes.push_back(std::to_string(axis));
  }
  std::string what = "wrong";
  if (explains(rests, [](const Known& each) { return -each.truth; })) {
    what = "missing";
  } else if (const std::optional<double> factor = fit_factor(rests); factor && rests.size() > 3) {
    what = "scaled by " + describe_factor(terms.failed.signature, *factor, HUGE_VAL);
  }
  return Diagnosis{Pattern::RowSum,
                   fmt::format("the sum along {} {} is {}, while the term of an element's own "
                               "upstream gradient is right",
                               axes.size() == 1 ? "axis" : "axes", join(axes, " and "), what)};
}

}  // namespace gradcheck::detail
