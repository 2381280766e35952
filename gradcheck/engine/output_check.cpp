#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/output_check.hpp>
#include <gradcheck/engine/scale.hpp>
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

class OutputCheck {
 public:
  OutputCheck(Oracle& oracle, double coarsest_unit)
      : oracle_(oracle), coarsest_unit_(coarsest_unit) {}

  /// `first` is the output's position among them all.
  Judgement judge(const Slot& slot, Index first, const Tensor& output,
                  std::span<const double> allowance) {
    const Executor& executor = oracle_.problem().executor;
    const DeviceArray<double> truth = oracle_.outputs().part(first, output.size());
    const DeviceArray<double> actual = executor.widen({&output, 1});
    if (!is_float(slot.dtype)) {
      if (executor.reduce(output.size(), pass::FindUnlike{actual.data(), truth.data(), 0, 0})
              .count == 0)
        return {Verdict::Pass};
      return judge_integers(slot, first, output, truth.download());
    }
    ErrorModel model(slot.dtype, coarsest_unit_, oracle_.config());
    const double typical = typical_magnitude(truth);
    // Masks may be most of the outputs, and must not hide the rest from this first look.
    model.set_scale({.typical = std::min(typical, 256 * quantile_of_nonzero(truth, 0.01))});
    const pass::FindUnlike unlike{actual.data(), truth.data(), model.scale().typical,
                                  model.relative_budget()};
    if (!model.rule().is_fixed && executor.reduce(output.size(), unlike).count == 0)
      return {Verdict::Pass};

    const std::vector<double> terms = terms_of(first, output.size());
    const std::vector<double> expected = truth.download();
    // Outputs that all cancel to zero keep some roundings of their terms, whose size is unknown.
    model.set_typical(
        typical == 0 ? 1
                     : std::min(typical, 4 * typical_magnitude(without_masks(terms, expected))));
    return judge_values(slot, output, expected, terms, allowance, model);
  }

 private:
  Judgement judge_values(const Slot& slot, const Tensor& output,
                         const std::vector<double>& expected, const std::vector<double>& terms,
                         std::span<const double> allowance, const ErrorModel& model) const {
    FaultCollector wrong(slot.name, slot.shape, "value");
    FaultCollector doubtful = wrong;
    const Index term_count = terms_per_output(oracle_.problem(), slot);
    const double largest = model.format().largest;
    for (Index j = 0; j < output.size(); ++j) {
      // Near or past the dtype's range, an output may overflow or saturate, with the right sign.
      if (!(std::abs(expected[j]) < model.format().safely_below_largest())) {
        if (!std::isnan(expected[j]) && !(output.at(j) / std::copysign(largest, expected[j]) > 0.5))
          wrong.compare(j, output.at(j), std::clamp(expected[j], -largest, largest), 0);
        continue;
      }
      const double full =
          std::max(model.rule().budget({expected[j], 0, terms[j], term_count}, 0).full,
                   allowance.empty() ? 0 : allowance[j]);
      wrong.compare(j, output.at(j), expected[j], full);
      // A few outputs may all cancel by chance, so they show no typical size.
      if (output.size() >= 16)
        doubtful.compare(
            j, output.at(j), expected[j],
            std::max(model.rule().budget({expected[j]}, 0).full,
                     std::min(full, std::max(std::abs(expected[j]), model.scale().typical) / 8)));
    }
    if (wrong.found_any()) return Judgement::fail(wrong.fault("over budget"));
    if (std::ranges::all_of(expected, [](double value) { return std::isnan(value); }))
      return {Verdict::Skipped, "every true value is NaN"};
    if (!doubtful.found_any()) return {Verdict::Pass};
    return Judgement::inconclusive(doubtful
                                       .fault("far off, but so ill-conditioned that rounding could "
                                              "explain it; use a wider dtype or other inputs")
                                       .description);
  }

  // At a tie, an index may be any that the op gives nearby. Of many, the draws may miss some,
  // so the index of a kernel that they did not meet is left unjudged.
  Judgement judge_integers(const Slot& slot, Index first, const Tensor& output,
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
      std::erase_if(
          open, [&](const auto& entry) { return entry.second.contains(output.at(entry.first)); });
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
  std::vector<double> terms_of(Index first, Index size) {
    if (terms_.empty()) {
      const std::vector<double> outputs = oracle_.outputs().download();
      terms_.resize(outputs.size());
      for (Index draw = 0; draw < 8; ++draw) {
        const std::vector<double> moved = oracle_.shifted(kShift, draw)->outputs().download();
        for (std::size_t j = 0; j < moved.size(); ++j)
          terms_[j] = std::max(terms_[j], std::abs(moved[j] - outputs[j]) / kShift);
      }
    }
    return {terms_.begin() + first, terms_.begin() + first + size};
  }

  Oracle& oracle_;
  double coarsest_unit_;
  std::vector<double> terms_;
};

}  // namespace

std::vector<Judgement> check_outputs(Oracle& oracle, const std::vector<Tensor>& outputs,
                                     const Allowances& allowances, double coarsest_unit) {
  OutputCheck check(oracle, coarsest_unit);
  std::vector<Judgement> judgements(outputs.size(), {Verdict::Skipped});
  Index first = 0;
  for (std::size_t k = 0; k < outputs.size(); first += outputs[k].size(), ++k) {
    if (outputs[k].size() > 0)
      judgements[k] =
          check.judge(oracle.problem().outputs[k], first, outputs[k],
                      allowances.empty() ? std::span<const double>() : allowances[k].errors);
  }
  return judgements;
}

}  // namespace gradcheck::detail
