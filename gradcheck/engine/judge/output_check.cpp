#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/output_check.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/judge/tally.hpp>
#include <gradcheck/engine/noise/scale.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

constexpr double kShift = 0x1p-18;
constexpr std::size_t kMostValuesSeenForSure = 4;

/// Leaves out the terms of masks: outputs with ten empty octaves below them, all above 1.
std::vector<double> without_masks(const std::vector<double>& terms,
                                  const std::vector<double>& outputs) {
  const auto octave = [](double output) { return std::ilogb(std::fmax(std::abs(output), 1)); };
  std::set<int> octaves;
  for (const double output : outputs) {
    if (output != 0) octaves.insert(octave(output));
  }
  const auto last =
      std::ranges::adjacent_find(octaves, [](int below, int above) { return above - below > 10; });
  if (last == octaves.end()) return terms;
  std::vector<double> kept;
  for (std::size_t j = 0; j < terms.size(); ++j) {
    if (octave(outputs[j]) <= *last) kept.push_back(terms[j]);
  }
  return kept;
}

}  // namespace

DeviceArray<double> OutputCheck::truth_of(int number) const {
  const std::span outputs(oracle_.problem().outputs);
  return oracle_.outputs().part(total_size(outputs.first(number)), outputs[number].shape.size());
}

ErrorModel OutputCheck::plain_model(int number) const {
  ErrorModel model(oracle_.problem().outputs[number].dtype, computation_, oracle_.config());
  const DeviceArray<double> truth = truth_of(number);
  model.set_scale({.typical = size_beside_masks(truth, typical_magnitude(truth))});
  return model;
}

bool OutputCheck::is_plainly_right(int number, const ConstTensorView& output) const {
  if (output.size() == 0) return true;
  const Executor& executor = oracle_.problem().executor;
  const DeviceArray<double> actual = executor.read({&output, 1});
  pass::FindUnlike unlike{actual.data(), truth_of(number).data(), 0, 0};
  if (is_float(output.dtype())) {
    const ErrorModel model = plain_model(number);
    if (model.rule().is_fixed || computation_.is_quantised) return false;
    unlike.size = model.scale().typical;
    unlike.relative = model.relative_budget();
  }
  return executor.reduce(output.size(), unlike).count == 0;
}

Judgement OutputCheck::judge(int number, const Tensor& output, const Allowance& allowance) {
  const Slot& slot = oracle_.problem().outputs[number];
  const Index first = total_size(std::span(oracle_.problem().outputs).first(number));
  if (output.size() == 0) return {Verdict::Skipped};
  if (is_plainly_right(number, output)) return {Verdict::Pass};
  const DeviceArray<double> truth = truth_of(number);
  if (!is_float(slot.dtype)) return judge_integers(slot, first, output, truth.download());

  ErrorModel model = plain_model(number);
  const double typical = typical_magnitude(truth);
  const std::vector<double> terms = terms_of(first, output.size());
  const std::vector<double> expected = truth.download();
  // Outputs that all cancel to zero keep some roundings of their terms, whose size is unknown.
  model.set_typical(
      typical == 0 ? 1 : std::min(typical, 4 * typical_magnitude(without_masks(terms, expected))));
  return judge_values(slot, output, expected, terms, allowance.errors, model);
}

Judgement OutputCheck::judge_values(const Slot& slot, const Tensor& output,
                                    const std::vector<double>& expected,
                                    const std::vector<double>& terms,
                                    std::span<const double> allowance,
                                    const ErrorModel& model) const {
  Tally tally(slot, "value");
  const Index term_count = terms_per_output(oracle_.problem(), slot);
  Index unrelated = 0;
  std::vector<Sample> samples;
  for (Index j = 0; j < output.size(); ++j) {
    const Estimate truth{expected[j], 0, terms[j], term_count};
    Budget budget = model.rule().budget(truth, 0);
    budget.passing = budget.failing =
        std::max(budget.failing, allowance.empty() ? 0 : allowance[j]);
    // A few outputs may all cancel by chance, so they show no typical size.
    if (output.size() >= 16) {
      const double believable = std::max(std::abs(expected[j]), budget.typical) / 8;
      budget.passing = std::max(model.rule().budget({expected[j]}, 0).failing,
                                std::min(budget.failing, believable));
    }
    tally.add_output(j, output.at(j), expected[j], budget);
    const double error = std::abs(output.at(j) - expected[j]);
    if (computation_.is_quantised && std::isfinite(error)) {
      samples.push_back({0, expected[j], output.at(j) - expected[j], 0,
                         kDeviationPerBudget * budget.failing, model.bias_scale(truth),
                         expected[j] / budget.failing / budget.failing});
    }
    if (std::isfinite(error) &&
        error > std::max(budget.failing, kPolicy.believable_share * std::abs(expected[j])))
      ++unrelated;
  }
  if (std::optional<Judgement> objection = tally.objection("over budget")) {
    if (2 * unrelated > output.size()) objection->reason = Reason::AnotherFunction;
    return *objection;
  }
  // A quantised format's budget alone may let zeros pass.
  const double allowed = model.bias_budget(1).value_or(HUGE_VAL);
  if (const auto slope = significant_slope(samples, 0, allowed, kPolicy.repeated_standard_errors)) {
    return Judgement::fail({.tensor = slot.name,
                            .description = "it is " + describe_slope(*slope, allowed),
                            .quantity = "value"});
  }
  if (std::ranges::all_of(expected, [](double value) { return std::isnan(value); }))
    return {Verdict::Skipped, "every true value is NaN"};
  return {Verdict::Pass};
}

// At a tie, an index may be any that the op gives nearby. Of many, the draws may miss some,
// so the index of a kernel that they did not meet is left unjudged.
Judgement OutputCheck::judge_integers(const Slot& slot, Index first, const Tensor& output,
                                      const std::vector<double>& expected) const {
  constexpr Index kDraws = 48;
  std::map<Index, std::set<double>> open;
  for (Index j = 0; j < output.size(); ++j) {
    if (output.at(j) != expected[j]) open[j];
  }
  const Problem& problem = oracle_.problem();
  for (Index draw = 0; draw < kDraws && !open.empty(); ++draw) {
    const std::vector<double> nearby =
        Evaluator::in_double(nearby_point(problem, kShift, draw), problem, oracle_.budget())
            ->outputs()
            .download();
    for (auto& [j, seen] : open) seen.insert(nearby[first + j]);
    std::erase_if(open,
                  [&](const auto& entry) { return entry.second.contains(output.at(entry.first)); });
  }
  const auto unjudged = static_cast<Index>(std::erase_if(
      open, [&](const auto& entry) { return entry.second.size() > kMostValuesSeenForSure; }));
  FaultCollector wrong(slot.name, slot.shape, "value");
  for (const auto& entry : open)
    wrong.compare(entry.first, output.at(entry.first), expected[entry.first], 0);
  if (wrong.found_any()) return Judgement::fail(wrong.fault("wrong"));
  if (unjudged == 0) return {Verdict::Pass};
  return {unjudged == output.size() ? Verdict::Skipped : Verdict::Pass,
          "not judged: " + count_of(unjudged, "value") + " among too many ties to try each"};
}

// How far each output moves when the inputs move by a small part of themselves, divided by that.
std::vector<double> OutputCheck::terms_of(Index first, Index size) {
  if (terms_.empty()) {
    const std::vector<double> outputs = oracle_.outputs().download();
    terms_.resize(outputs.size());
    for (Index draw = 0; draw < 8; ++draw) {
      const std::vector<double> moved = oracle_.shifted(kShift, draw)->outputs().download();
      for (std::size_t j = 0; j < moved.size(); ++j)
        terms_[j] = std::max(terms_[j], std::abs(moved[j] - outputs[j]) / kShift);
    }
    // Those shifts leave an input of 0 alone, whose exponential is a term of size 1.
    const std::vector<double> moved =
        Evaluator::in_double(nearby_point(oracle_.problem(), kShift, 0), oracle_.problem(),
                             oracle_.budget())
            ->outputs()
            .download();
    for (std::size_t j = 0; j < moved.size(); ++j)
      terms_[j] = std::max(terms_[j], std::min(std::abs(moved[j] - outputs[j]) / kShift, 1.0));
  }
  return {terms_.begin() + first, terms_.begin() + first + size};
}

}  // namespace gradcheck::detail
