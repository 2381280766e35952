#include <algorithm>
#include <ranges>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/buffer.hpp>
#include <gradcheck/engine/diagnosis/counted_terms.hpp>
#include <gradcheck/engine/diagnosis/diagnosis.hpp>
#include <gradcheck/engine/diagnosis/formulas.hpp>
#include <gradcheck/engine/diagnosis/misplaced.hpp>
#include <gradcheck/engine/diagnosis/place.hpp>
#include <gradcheck/engine/diagnosis/reruns.hpp>
#include <gradcheck/engine/diagnosis/stray_terms.hpp>

namespace gradcheck::detail {
namespace {

// Of each: right elements and wrong ones.
constexpr Index kPlotted = 128;

// A step that cannot be taken finds nothing.
template <class Step>
auto attempt(const Step& step) {
  using Found = decltype(step());
  try {
    return step();
  } catch (const Error&) {
    return Found();
  } catch (const WrongBlocks&) {
    return Found();
  } catch (const std::bad_alloc&) {
    return Found();
  }
}

// In budgets. A sum of a few thousand terms that is kept in 16 bits stays below it.
constexpr double kSlightError = 16;

class Diagnoser {
 public:
  Diagnoser(Evidence& evidence, const Fault& fault)
      : evidence_(evidence),
        failed_(evidence.failed()),
        has_worst_at_zero_(fault.count > 0 &&
                           std::ranges::none_of(fault.worst, &WrongElement::actual)),
        is_slight_(!fault.worst.empty() && fault.worst.front().budget_used < kSlightError),
        plotted_(&evidence.features().front()) {}

  std::optional<Diagnosis> run() {
    if (!evidence_.is_finite()) return of_non_finite();
    const Tensor& gradient = failed_.gradient;
    if (std::ranges::none_of(std::views::iota(Index{0}, gradient.size()),
                             [&](Index i) { return gradient.at(i) != 0; }))
      return Diagnosis{Pattern::AllZero, "all zero"};
    if (can_rerun() && attempt([&] { return varies_between_runs(evidence_); })) {
      const bool may_be_order = is_slight_ && size_of(gradient.dtype()) == 2;
      return Diagnosis{
          Pattern::Race,
          std::string("it changes from run to run: ") +
              (may_be_order ? "atomic adds that round each partial sum to 16 bits, or a race"
                            : "a race, or memory that is read before it is written")};
    }
    if (can_rerun() && attempt([&] { return ignores_upstream(evidence_); }))
      return Diagnosis{Pattern::IgnoresUpstream, "independent of the upstream gradient"};
    if (evidence_.known().empty()) return std::nullopt;
    if (failed_.is_sparse) return cause_in_terms();
    if (auto everywhere = as_one_change(evidence_, evidence_.known())) return everywhere;
    if (std::ranges::none_of(evidence_.known(), &Known::is_wrong) && !has_worst_at_zero_)
      return as_bias(evidence_.known());
    place_ = attempt([&] { return locate(evidence_, has_worst_at_zero_); });
    const auto is_zero = [](const Known& each) { return !each.is_wrong() || each.kernel == 0; };
    if (auto moved = as_misplaced(evidence_, evidence_.known()))
      return place_ && place_->pattern == Pattern::Isolated ? placed(moved) : moved;
    if (!has_worst_at_zero_ || !std::ranges::all_of(known(), is_zero)) return placed(cause());
    if (place_) return placed(Diagnosis{Pattern::AllZero, "zero there"});
    return Diagnosis{Pattern::Region, "each wrong element is zero"};
  }

  const std::optional<Place>& place() const { return place_; }
  /// What the error is best plotted against.
  const Feature& plotted() const { return *plotted_; }

 private:
  bool can_rerun() const { return static_cast<bool>(failed_.rerun); }
  const Knowns& known() const { return place_ ? place_->known : evidence_.known(); }

  std::optional<Diagnosis> of_non_finite() {
    place_ = attempt([&] { return locate(evidence_, false); });
    const std::vector<Index> positions = failed_.gradient.non_finite_positions();
    if (std::ranges::all_of(positions, [&](Index i) { return is_poison(failed_.gradient, i); }))
      return Diagnosis{Pattern::NeverWritten, "never written" + (place_ ? " " + place_->text : "")};
    return placed(std::nullopt);
  }

  // At a sparse upstream gradient, the place and the size of an error are that gradient's doing.
  std::optional<Diagnosis> cause_in_terms() {
    if (!can_rerun()) return std::nullopt;
    const std::vector<Terms> terms = attempt([&] { return measure_terms(evidence_); });
    for (const auto test : {as_miscounted, as_misread, as_foreign, as_wrong_sum}) {
      if (auto diagnosis = of_terms(terms, test)) return diagnosis;
    }
    return as_one_change(evidence_, evidence_.known());
  }

  // From the hypotheses that say the most to those that say the least.
  std::optional<Diagnosis> cause() {
    if (auto change = as_one_change(evidence_, known()); change && place_) return change;
    if (auto factor = as_wrong_factor(evidence_, known())) return factor;
    const bool is_isolated = place_ && place_->pattern == Pattern::Isolated;
    std::vector<Terms> terms;
    if (can_rerun()) {
      if (auto nonlinear = attempt([&] { return as_nonlinear(evidence_); }))
        return is_isolated ? std::nullopt : nonlinear;
      terms = attempt([&] { return measure_terms(evidence_); });
    }
    for (const auto test : {as_overwritten, as_miscounted, as_misread, as_foreign}) {
      if (auto diagnosis = of_terms(terms, test)) return diagnosis;
    }
    if (is_isolated) return std::nullopt;

    std::optional<Diagnosis> rounding;
    // Rounding does not keep to some indices.
    if (can_rerun() && (!place_ || place_->feature != nullptr))
      rounding = attempt([&] { return as_rounding(evidence_); });
    std::optional<Diagnosis> factors = as_slice_factor(evidence_, known());
    if (rounding && rounding->pattern != Pattern::NotRounding) {
      if (rounding->pattern == Pattern::NarrowerDType) return rounding;
      return with(rounding, factors ? factors : of_terms(terms, as_wrong_sum));
    }
    if (factors) return factors;
    if (auto function = as_function_of_input(evidence_, known(), plotted_)) return function;
    std::optional<Diagnosis> row_term = as_row_term(evidence_, known());
    if (auto sum = of_terms(terms, as_wrong_sum)) return with(sum, row_term);
    if (row_term) return row_term;
    if (auto weights = of_terms(terms, as_wrong_weights)) return weights;
    return rounding ? rounding : as_mostly_one_change(evidence_, known());
  }

  // The size of a term decides whether its fault shows, so a range of values is then no place.
  std::optional<Diagnosis> of_terms(const std::vector<Terms>& all,
                                    std::optional<Diagnosis> (*test)(const Terms&)) {
    for (const Terms& terms : all) {
      if (auto diagnosis = attempt([&] { return test(terms); })) {
        if (place_ && (place_->feature != nullptr || test == as_misread)) place_.reset();
        return diagnosis;
      }
    }
    return std::nullopt;
  }

  static std::optional<Diagnosis> with(std::optional<Diagnosis> first,
                                       const std::optional<Diagnosis>& second) {
    if (first && second) first->description += "; " + second->description;
    return first;
  }

  std::optional<Diagnosis> placed(const std::optional<Diagnosis>& cause) {
    if (!place_) return cause;
    if (place_->feature != nullptr) plotted_ = place_->feature;
    Diagnosis diagnosis{place_->pattern,
                        (place_->is_whole ? "wrong only " : "wrong ") + place_->text};
    if (!cause) return diagnosis;
    // These patterns are of a whole gradient.
    const Pattern pattern = cause->pattern;
    if (pattern != Pattern::AllZero && pattern != Pattern::Scaled && pattern != Pattern::Offset &&
        pattern != Pattern::SignFlipped && place_->pattern != Pattern::WrongFromIndex)
      diagnosis.pattern = pattern;
    diagnosis.description += ": " + cause->description;
    return diagnosis;
  }

  Evidence& evidence_;
  const FailedGradient& failed_;
  bool has_worst_at_zero_;
  bool is_slight_;
  const Feature* plotted_;
  std::optional<Place> place_;
};

// The check stopped counting once it had its verdict.
void estimate_extent(const Evidence& evidence, const std::optional<Place>& place, Fault& fault) {
  constexpr Index kFewest = 4;
  const auto wrong_of = [](const Knowns& known) {
    return std::ranges::count_if(known, &Known::is_wrong);
  };
  const Knowns sample = those_of(evidence.known(), &Known::is_sampled);
  const std::string all = count_of(evidence.shape().size(), "element");
  fault.count = std::max<Index>(fault.count, wrong_of(evidence.known()));
  if (const Index wrong = wrong_of(sample); wrong >= kFewest) {
    const double percent = 100 * static_cast<double>(wrong) / static_cast<double>(sample.size());
    fault.description = fmt::format("about {:.{}g}% of {} over budget: {} of a sample of {}",
                                    percent, percent > 99 ? 3 : 2, all, wrong, sample.size());
  } else if (place && place->size > 0) {
    fault.description = fmt::format(
        "at least {} of {} over budget; the place has about {:.0f}, of which {} were measured",
        fault.count, all, place->size, place->known.size());
  } else {
    fault.description = fmt::format("at least {} of {} over budget; {} were measured alone",
                                    fault.count, all, evidence.known().size());
  }
}

void draw(const Evidence& evidence, const Feature& plotted, Fault& fault) {
  const Knowns& known = evidence.known();
  if (known.empty()) return;
  fault.map = ErrorMap(evidence.shape(), std::ssize(known));
  for (const Known& each : known) fault.map.add(each.element, each.budget_used());
  fault.scatter = {plotted.name, {}};
  for (const bool is_wrong : {false, true}) {
    const Knowns alike =
        those_of(known, [&](const Known& each) { return each.is_wrong() == is_wrong; });
    for (const Known& each : some_of(alike, kPlotted))
      fault.scatter.points.push_back(
          {plotted.at(each.element), each.truth, each.error(), is_wrong});
  }
}

}  // namespace

void diagnose(FailedGradient failed, Clues clues, Fault& fault) {
  for (WrongElement& element : fault.worst) {
    const Tensor& x = failed.inputs[failed.input];
    element.input = x.at(x.shape().position(element.coordinates));
  }
  if (failed.rerun && !failed.is_of_plain_run &&
      !attempt([&] { return failed.rerun(nullptr, failed.upstream) == failed.gradient; }))
    failed.rerun = nullptr;
  attempt([&] {
    const bool is_undercount = clues.is_undercount;
    Evidence evidence(failed, std::move(clues));
    attempt([&] { evidence.sample(); });
    Diagnoser diagnoser(evidence, fault);
    fault.diagnosis = diagnoser.run();
    if (is_undercount) estimate_extent(evidence, diagnoser.place(), fault);
    draw(evidence, diagnoser.plotted(), fault);
  });
}

}  // namespace gradcheck::detail
