#include <algorithm>
#include <cmath>
#include <set>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/runner/fuzz/shrinking.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/suite/case_labels.hpp>

namespace gradcheck::detail {
namespace {

using Kind = ValuePattern::Kind;

// In small cases. A case that runs into a limit, as a hang does, costs a quarter of it.
constexpr Index kEffort = 2000;
constexpr Index kUsualEvaluations = 64;
constexpr Index kEvaluatedPerEffort = Index{1} << 19;
// Other shapes get other values, so a fault that needs some may show only at another seed.
constexpr Index kLeastSeeds = 4;
constexpr Index kTinyCase = 64;
constexpr Index kWidestTile = 128;
constexpr Index kLargestForClue = 4096;
constexpr Index kSeedsForClue = 8;
constexpr double kHarsh = 1000;

// 1, 2, 3, 4, 5, 7, 8, 9, 15, ...: a fault at a tile's edge does not grow with the extent, so
// bisection alone would miss the first one.
std::vector<Index> edges_below(Index extent) {
  std::set<Index> edges;
  for (Index power = 2; power <= extent; power *= 2) edges.insert({power - 1, power, power + 1});
  return {edges.begin(), edges.lower_bound(extent)};
}

double rounded_to_digits(double value, int digits) {
  return parse_number<double>(fmt::format("{:.{}g}", value, digits)).value_or(value);
}

class Shrinker {
 public:
  Shrinker(Failure failure, const CaseDrawer& drawer, const Registry& registry, Workers& workers,
           Clock::time_point deadline)
      : best_(std::move(failure)),
        symptom_(symptoms_of(best_.result).front()),
        drawer_(drawer),
        registry_(registry),
        workers_(workers),
        deadline_(deadline) {}

  Shrunk run() {
    for (Index before = -1; std::exchange(before, steps_) != steps_;) {
      shrink_properties();
      shrink_patterns();
      shrink_choices();
    }
    try_change([](Trial& trial) { trial.seed = 0; });
    const Failure with_patterns = best_;
    std::vector<std::string> clues = tile_edges();
    pin();
    shrink_elements();
    confirm();
    std::ranges::copy(harsh_inputs(), std::back_inserter(clues));
    if (best_.result.message.empty()) best_.result.message = join(clues, "; ");
    return {with_patterns, best_.drawn.trial, best_.result};
  }

 private:
  const Trial& trial() const { return best_.drawn.trial; }

  // The smallest failing extent hides that a fault is in a remainder loop. This looks for a power
  // of two that passes while the next extent fails.
  std::vector<std::string> tile_edges() {
    std::vector<std::string> clues;
    if (best_.result.properties.empty()) return clues;  // Each try would cost a process.
    for (const auto& [name, choice] : best_.drawn.choices) {
      if (choice.kind != Choice::Kind::Extents || choice.values.empty()) continue;
      // A fault that needs certain values shows at some seeds, whatever the extent.
      const auto gives = [&, &name = name](Verdict verdict, Index extent) {
        Choices choices = best_.drawn.choices;
        choices.at(name).values.back() = extent;
        std::optional<Drawn> other = drawer_.with_choices(best_.drawn, choices);
        if (!other || other->choices != choices || other->trial.input_elements() > kLargestForClue)
          return false;
        Index count = 0;
        for (Index seed = 0; seed < kSeedsForClue; ++seed, ++other->trial.seed) {
          const std::optional<Reply> reply =
              workers_.run_one(job_of(Task::Fuzz, other->trial), deadline_);
          if (!reply) return false;
          const Verdict given = result_of(*reply, other->trial, registry_).verdict;
          if (given == Verdict::Fail && verdict == Verdict::Pass) return false;
          count += given == verdict ? 1 : 0;
        }
        return 2 * count >= kSeedsForClue;
      };
      for (Index tile = 2; tile <= kWidestTile; tile *= 2) {
        if (tile <= choice.values.back() || !gives(Verdict::Pass, tile)) continue;
        if (gives(Verdict::Fail, tile + 1) && gives(Verdict::Pass, 2 * tile))
          clues.push_back(fmt::format("with {} at {} or {} it passes, and at {} it fails", name,
                                      tile, 2 * tile, tile + 1));
        break;
      }
    }
    return clues;
  }

  std::vector<std::string> harsh_inputs() const {
    const OpDefinition& op = OpDefinition::of(drawer_.operation());
    std::vector<std::string> clues;
    for (std::size_t i = 0; i < trial().inputs.size(); ++i) {
      if (!is_float(trial().inputs[i].dtype())) continue;
      double largest = 0;
      for (const double value : trial().inputs[i].values())
        largest = std::max(largest, std::abs(value));
      if (largest >= kHarsh)
        clues.push_back(fmt::format("|{}| reaches {:.3g}", op.input(i).name, largest));
    }
    if (!clues.empty()) clues.back() += " (with_bounds() rules such values out)";
    return clues;
  }

  // Takes the candidate if it still fails.
  bool try_case(const Drawn& candidate) {
    if (effort_ >= kEffort || Clock::now() >= deadline_) return false;
    const Job job = job_of(Task::Fuzz, candidate.trial);
    if (!tried_.insert(std::hash<std::string>()(job.request)).second) return false;
    const std::optional<Reply> reply = workers_.run_one(job, deadline_);
    if (!reply) return false;
    Result result = result_of(*reply, candidate.trial, registry_);
    effort_ += reply->loss == Reply::Loss::Limit
                   ? kEffort / 4
                   : 1 + candidate.trial.input_elements() *
                             std::max(result.evaluations, kUsualEvaluations) / kEvaluatedPerEffort;
    // Constants fail whenever the values that the engine tries in their place do, and say nothing.
    if (!has_symptom(result, symptom_) ||
        (needs_varied_inputs(result) && !needs_varied_inputs(best_.result)))
      return false;
    best_ = {candidate, std::move(result)};
    ++steps_;
    return true;
  }

  template <class Change>
  bool try_change(const Change& change) {
    Drawn candidate = best_.drawn;
    change(candidate.trial);
    return encode(candidate.trial) != encode(trial()) && try_case(candidate);
  }

  bool try_choices(const Choices& choices) {
    std::optional<Drawn> candidate = drawer_.with_choices(best_.drawn, choices);
    if (!candidate || candidate->choices == best_.drawn.choices ||
        candidate->trial.input_elements() >
            std::max(trial().input_elements(), CaseLabels::kLongestLiteral))
      return false;
    if (encode(candidate->trial) == encode(trial())) {
      best_.drawn = *candidate;
      return true;
    }
    const Index elements = std::max<Index>(candidate->trial.input_elements(), 1);
    const Index seeds = elements <= kTinyCase ? std::max(kLeastSeeds, kTinyCase / 2 / elements) : 1;
    for (Index seed = 0; seed < seeds; candidate->trial.seed = seed++) {
      if (try_case(*candidate)) return true;
    }
    return false;
  }

  // The values of a choice. Empty if the generator no longer asks for it.
  std::vector<Index> values_of(const std::string& name) const {
    const auto found = best_.drawn.choices.find(name);
    return found == best_.drawn.choices.end() ? std::vector<Index>() : found->second.values;
  }

  bool try_values(const std::string& name, std::vector<Index> values) {
    Choices choices = best_.drawn.choices;
    if (!choices.contains(name)) return false;
    choices.at(name).values = std::move(values);
    return try_choices(choices);
  }

  bool try_value(const std::string& name, std::size_t position, Index value) {
    std::vector<Index> values = values_of(name);
    if (position >= values.size()) return false;
    values[position] = value;
    return try_values(name, values);
  }

  void shrink_choices() {
    if (try_choices({})) return;
    for (const auto& [name, choice] : Choices(best_.drawn.choices)) {
      if (choice.is_simplest() || try_values(name, {})) continue;
      shrink_rank(name, choice.fewest_values);
      for (std::size_t position = 0; position < values_of(name).size(); ++position)
        shrink_value(name, position, choice);
    }
  }

  // Drops an axis, or folds it into the next.
  void shrink_rank(const std::string& name, int least) {
    for (Index axis = std::ssize(values_of(name)) - 1; axis >= 0; --axis) {
      std::vector<Index> extents = values_of(name);
      if (std::ssize(extents) <= std::max<Index>(least, axis)) continue;
      const Index dropped = extents[axis];
      extents.erase(extents.begin() + axis);
      if (try_values(name, extents) || axis == std::ssize(extents)) continue;
      extents[axis] *= dropped;
      try_values(name, extents);
    }
  }

  void shrink_value(const std::string& name, std::size_t position, const Choice& choice) {
    Index failing = values_of(name)[position];
    Index passing = choice.simplest();
    if (failing == passing || try_value(name, position, passing)) return;
    if (choice.kind == Choice::Kind::Extents) {
      for (const Index edge : edges_below(failing)) {
        if (edge <= passing) continue;
        if (try_value(name, position, edge)) {
          failing = edge;
          break;
        }
        passing = edge;
      }
    }
    while (std::abs(failing - passing) > 1) {
      const Index middle = passing + (failing - passing) / 2;
      (try_value(name, position, middle) ? failing : passing) = middle;
    }
  }

  void shrink_properties() {
    for (const std::string& name : std::vector(trial().properties)) {
      if (!symptom_.starts_with(name))
        try_change([&](Trial& each) { std::erase(each.properties, name); });
    }
  }

  void shrink_patterns() {
    try_change([](Trial& each) { each.upstream_pattern = {}; });
    for (std::size_t i = 0; i < trial().patterns.size(); ++i) {
      if (try_change([&](Trial& each) { each.patterns[i] = {}; })) continue;
      const Kind kind = trial().patterns[i].kind;
      const auto milder = [&](Trial& each) {
        double& number = each.patterns[i].number;
        number = std::copysign(std::ldexp(1.0, std::ilogb(number) * 3 / 4), number);
      };
      while ((kind == Kind::Scaled || kind == Kind::Offset || kind == Kind::Mixed) &&
             try_change(milder)) {
      }
    }
    if (!trial().has_usual_inputs() || trial().input_elements() > CaseLabels::kLongestLiteral)
      spread_worst_element();
  }

  // If one element's values are the trigger, any shape that is filled with them fails too.
  void spread_worst_element() {
    const auto has_element = [](const PropertyResult& property) {
      return !property.faults.empty() && !property.faults[0].worst.empty();
    };
    const auto property = std::ranges::find_if(best_.result.properties, has_element);
    if (property == best_.result.properties.end() || std::exchange(has_spread_, true)) return;
    const Fault fault = property->faults[0];
    const std::vector<Tensor> inputs = pinned(trial(), registry_).inputs;
    const Signature signature(drawer_.operation(), trial().dtype, trial().example.shapes,
                              trial().example.attrs);
    try_change([&](Trial& each) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].shape() == fault.map.shape && inputs[i].size() > 1 &&
            signature.inputs[i].domain.is_free() && is_float(inputs[i].dtype()))
          each.patterns[i] = {Kind::Constant,
                              inputs[i].at(inputs[i].shape().position(fault.worst[0].coordinates))};
      }
    });
  }

  // An upstream gradient that is given is neither scaled nor drawn again, which a fault may need.
  void pin() {
    Drawn whole = best_.drawn;
    whole.trial = pinned(trial(), registry_);
    if (try_case(whole)) return;
    if (trial().upstream_pattern.is_usual()) whole.trial.upstream.clear();
    best_.drawn = whole;
  }

  // The saved case will run in a new process, where a kernel that keeps state may behave.
  void confirm() {
    if (best_.result.properties.empty()) return;  // Its process was lost.
    if (Clock::now() < deadline_) workers_.renew();
    const std::optional<Reply> reply = workers_.run_one(job_of(Task::Replay, trial()), deadline_);
    if (reply && has_symptom(result_of(*reply, trial(), registry_), symptom_)) return;
    best_.result.message =
        reply ? "it did not fail again when run alone, so it depends on earlier calls or on chance"
              : "its shrinking was cut short, by the time limit or an interrupt";
  }

  void shrink_elements() {
    const Signature signature(drawer_.operation(), trial().dtype, trial().example.shapes,
                              trial().example.attrs);
    for (std::size_t k = 0; k < trial().upstream.size(); ++k)
      shrink_tensor(&Trial::upstream, k, Domain::normal());
    for (std::size_t i = 0; i < trial().inputs.size(); ++i)
      shrink_tensor(&Trial::inputs, i, signature.inputs[i].domain);
  }

  void shrink_tensor(std::vector<Tensor> Trial::* list, std::size_t index, const Domain& domain) {
    const Tensor first = (trial().*list)[index];
    if (!domain.is_free() || !is_float(first.dtype()) || first.size() > CaseLabels::kLongestLiteral)
      return;
    for (Index i = 0; i < first.size(); ++i) {
      const double old = first.at(i);
      for (const double plainer : {1.0, 0.0, rounded_to_digits(old, 1), rounded_to_digits(old, 2),
                                   rounded_to_digits(old, 4)}) {
        const auto put_in = [&](Trial& each) {
          std::vector<double> values = (each.*list)[index].values();
          values[i] = plainer;
          (each.*list)[index] = Tensor(first.dtype(), first.shape(), values);
        };
        const double held = round_to(first.dtype(), plainer);
        if (held == old || (domain.has_inside(held) && try_change(put_in))) break;
      }
    }
  }

  Failure best_;
  std::string symptom_;
  const CaseDrawer& drawer_;
  const Registry& registry_;
  Workers& workers_;
  Clock::time_point deadline_;
  std::set<std::size_t> tried_;
  Index effort_ = 0;
  Index steps_ = 0;
  bool has_spread_ = false;
};

}  // namespace

Shrunk shrink(Failure failure, const CaseDrawer& drawer, const Registry& registry, Workers& workers,
              Clock::time_point deadline) {
  return Shrinker(std::move(failure), drawer, registry, workers, deadline).run();
}

}  // namespace gradcheck::detail
