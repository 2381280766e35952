#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/decide.hpp>
#include <gradcheck/engine/plan/joint_ties.hpp>
#include <gradcheck/engine/truth/slope_ranges.hpp>

namespace gradcheck::detail {
namespace {

struct Member {
  int input;
  KinkedElement kink;
  double value;
  /// The same for all members of one value.
  double move;
  /// How far through its tensor it lies, from 0 to 1.
  double place;
};

using Members = std::vector<Member>;

/// The members' gradients, each times its move, against the valid range of that sum.
struct JointSlope {
  Decision decision() const { return decide(kernel, range, budget, float_format(DType::F64)); }
  bool is_wrong() const { return decision().verdict == Verdict::Fail; }

  double kernel = 0;
  double budget = 0;
  SlopeRange range;
};

// Those that share their value with another, ordered by value.
Members tied_members(const Problem& problem, const std::vector<Kinks>& kinks) {
  std::set<double> on_kinks;
  for (int input = 0; input < std::ssize(kinks); ++input) {
    if (kinks[input].elements.empty()) continue;
    const HostCoordinates x(problem.inputs[input]);
    for (const KinkedElement& kink : kinks[input].elements) on_kinks.insert(x.values[kink.element]);
  }
  std::map<double, Members> by_value;
  for (int input = 0; input < std::ssize(kinks); ++input) {
    std::vector<KinkedElement> candidates = kinks[input].elements;
    const bool interact = kinks[input].interact;
    if (candidates.empty() && (kinks[input].possible.empty() || (!interact && on_kinks.empty())))
      continue;
    const HostCoordinates x(problem.inputs[input]);
    std::ranges::copy_if(kinks[input].possible, std::back_inserter(candidates),
                         [&](const KinkedElement& kink) {
                           return interact || on_kinks.contains(x.values[kink.element]);
                         });
    std::ranges::sort(candidates, {}, &KinkedElement::element);
    const auto repeats = std::ranges::unique(candidates, {}, &KinkedElement::element);
    candidates.erase(repeats.begin(), repeats.end());
    for (const KinkedElement& kink : candidates) {
      const double value = x.values[kink.element];
      if (!std::isfinite(value)) continue;
      by_value[value].push_back(
          {input, kink, value, x.unit_move(kink.element),
           static_cast<double>(kink.element) / static_cast<double>(problem.inputs[input].size())});
    }
  }
  const Random random = problem.random.stream("ties");
  Members tied;
  for (auto& [value, members] : by_value) {
    const int first = members.front().input;
    if (members.size() < 2 || (first == members.back().input && !kinks[first].interact)) continue;
    const double move = members.front().move * (1 + random.uniform(std::ssize(tied)));
    for (Member& member : members) member.move = move;
    tied.insert(tied.end(), members.begin(), members.end());
  }
  return tied;
}

class TieTest {
 public:
  TieTest(Oracle& oracle, const Noise& noise) : oracle_(oracle), noise_(noise) {}

  // Errors can cancel in a sum, and drown in a long one, so parts of the tensors are tried too.
  Judgement run(const Members& members) const {
    constexpr int kParts = 4;
    std::vector<Members> trials(1 + kParts);
    trials[0] = members;
    for (const Member& member : members)
      trials[1 + static_cast<int>(member.place * kParts)].push_back(member);
    Judgement judgement{Verdict::Pass};
    for (const Members& trial : trials) {
      const bool is_new = &trial == trials.data() || trial.size() < members.size();
      if (trial.size() < 2 || !is_new) continue;
      const JointSlope comparison = compare(trial);
      if (comparison.is_wrong()) return Judgement::fail(describe(narrowed(trial)));
      if (comparison.decision().reason == Reason::TooManyTies) {
        judgement = Judgement::inconclusive(
            Reason::TooManyTies,
            "the sum of their gradients fits no piece that was found, but there are");
      } else if (comparison.range.is_singular && judgement.verdict == Verdict::Pass) {
        judgement.message = "the op jumps when they move together, so each was judged alone";
      }
    }
    return judgement;
  }

 private:
  JointSlope compare(const Members& members) const {
    Displacement displacement(oracle_.problem().inputs.size());
    JointSlope comparison;
    double squared_budgets = 0;
    double relative_budget = 1;
    for (const Member& member : members) {
      displacement[member.input].resize(oracle_.problem().inputs[member.input].size());
      displacement[member.input][member.kink.element] = member.move;
      comparison.kernel += member.move * member.kink.kernel;
      squared_budgets += std::pow(member.move * member.kink.budget, 2);
      relative_budget =
          std::min(relative_budget, member.kink.budget / std::abs(member.kink.kernel));
    }
    // Equal shares of a gradient round alike, so their errors add up.
    comparison.budget = std::sqrt(squared_budgets) + relative_budget * std::abs(comparison.kernel);
    SlopeRanges slopes(oracle_, displacement, noise_);
    while (true) {
      comparison.range = slopes.total();
      const bool may_widen =
          slopes.looks() <
          (comparison.range.kink_width > 0 ? SlopeRanges::kMostLooks : SlopeRanges::kLongLooks);
      if (!may_widen || comparison.decision().verdict == Verdict::Pass) return comparison;
      slopes.look_nearby();
    }
  }

  // Halves the members, by value and then by place, for as long as a half is wrong by itself.
  Members narrowed(Members members) const {
    while (members.size() > 2) {
      const auto key =
          members.front().value == members.back().value ? &Member::place : &Member::value;
      std::ranges::sort(members, {},
                        [&](const Member& m) { return std::tuple(m.*key, m.input, m.place); });
      const double middle = members[members.size() / 2].*key;
      auto cut = std::ranges::lower_bound(members, middle, {}, key);
      if (cut == members.begin()) cut = std::ranges::upper_bound(members, middle, {}, key);
      if (cut == members.end()) break;
      Members half(members.begin(), cut);
      if (!compare(half).is_wrong()) {
        half.assign(cut, members.end());
        if (!compare(half).is_wrong()) break;
      }
      members = std::move(half);
    }
    return members;
  }

  Fault describe(Members members) const {
    std::ranges::sort(members, {}, [](const Member& m) {
      return std::tuple(m.kink.kernel == 0, m.input, m.place);
    });
    const Problem& problem = oracle_.problem();
    const JointSlope comparison = compare(members);
    const auto name = [&](const Member& member) {
      const Variable& x = problem.inputs[member.input];
      return fmt::format("{}[{}]", x.name, join(x.shape.coordinates(member.kink.element), ", "));
    };
    const std::size_t named = std::min<std::size_t>(members.size(), Fault::kListed);
    const double move = members.front().move;
    return {problem.inputs[members.front().input].name,
            describe_wrong_tie(
                std::ssize(members), join(std::span(members).first(named), ", ", name),
                comparison.kernel / move, comparison.range.nearest_to(comparison.kernel) / move),
            std::ssize(members)};
  }

  Oracle& oracle_;
  const Noise& noise_;
};

}  // namespace

std::string describe_wrong_tie(Index count, const std::string& names, double kernel, double truth) {
  return fmt::format(
      "{} tied elements ({}{}) share a gradient of {:.6g}, but have {:.6g} between them", count,
      names, count > Fault::kListed ? ", ..." : "", truth, kernel);
}

Judgement judge_ties(Oracle& oracle, const std::vector<Kinks>& kinks) {
  const Members members = tied_members(oracle.problem(), kinks);
  if (members.empty()) return {Verdict::Pass};
  return TieTest(oracle, kinks[members.front().input].noise).run(members);
}

}  // namespace gradcheck::detail
