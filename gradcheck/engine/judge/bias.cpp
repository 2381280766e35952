#include <algorithm>
#include <cmath>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/bias.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/kinks.hpp>

namespace gradcheck::detail {
namespace {

// An octave is tested if it has this many elements, and this share of the sum of magnitudes.
constexpr Index kLeastOctaveSize = 64;
constexpr double kLeastOctaveShare = 0.02;

// Terms that cancel this far leave nothing that a slope could be a share of. What is left may be
// noise that all outputs share, as a normaliser's is under a constant upstream gradient.
bool has_cancelled(const Estimate& truth) { return std::abs(truth.value) < 0x1p-10 * truth.terms; }

bool shows_no_slope(const Estimate& truth) {
  return truth.kink || !std::isfinite(truth.error) || has_cancelled(truth);
}

Index block_of(const Blocks* blocks, const Measured& measured) {
  return blocks == nullptr ? 0 : blocks->block_of_element(measured.element);
}

// The weights are those that a probe would give the elements.
std::vector<Sample> element_samples(const ErrorModel& model, const Blocks* blocks,
                                    const std::vector<Measured>& elements, double output_share) {
  const FloatFormat& format = model.format();
  const double typical = model.scale().typical;
  std::vector<Sample> samples;
  samples.reserve(elements.size());
  for (const Measured& measured : elements) {
    const Estimate& truth = measured.truth;
    if (shows_no_slope(truth)) continue;
    const double size =
        std::max(std::abs(truth.value),
                 model.rule().output_rounding_dominates ? 0 : measured.output_rounding / 2);
    const double weight = std::min(1.0, 4 * typical / size);
    const double underflow = std::abs(truth.value) < format.smallest_normal
                                 ? format.unit_roundoff * format.smallest_normal
                                 : 0;
    samples.push_back({block_of(blocks, measured), truth.value, measured.kernel - truth.value,
                       truth.error + underflow,
                       kDeviationPerBudget * measured.budget(model).passing,
                       std::max(model.bias_scale(truth), output_share * measured.output_rounding),
                       weight * weight * truth.value / typical});
  }
  return samples;
}

// `output_share` is how much of the output's rounding the allowed slope is also a fraction of.
std::vector<Sample> whole_tensor_samples(const Subject& subject, const Screening& screening,
                                         double output_share) {
  if (screening.is_by_element())
    return element_samples(subject.model, &subject.blocks, screening.elements, output_share);
  // If most groups have cancelled, the others are the tail of that noise.
  if (2 * std::ranges::count_if(screening.readings, has_cancelled, &Reading::truth) >
      std::ssize(screening.readings))
    return {};
  const FloatFormat& format = subject.model.format();
  const double typical = subject.model.scale().typical;
  const std::vector<pass::GroupBudget> budgets =
      screening.group_budgets(subject, most_terms(screening.elements));
  std::vector<Sample> samples;
  samples.reserve(budgets.size());
  for (std::size_t d = 0; d < budgets.size(); ++d) {
    const Reading& reading = screening.readings[d];
    if (shows_no_slope(reading.truth)) continue;
    const double truth = reading.truth.value;
    const double underflow =
        format.unit_roundoff * format.smallest_normal * std::sqrt(budgets[d].subnormal_weights);
    samples.push_back({reading.block, truth, reading.residual(), reading.truth.error + underflow,
                       kDeviationPerBudget * typical * std::sqrt(budgets[d].budgets),
                       std::max(subject.model.bias_scale(reading.truth),
                                output_share * typical * std::sqrt(budgets[d].output_rounding)),
                       truth / typical});
  }
  return samples;
}

// The octaves that are worth a test, leaving out subnormal values.
std::vector<int> weighty_octaves(const Column& values, const FloatFormat& format) {
  const std::vector<Octave> octaves = octaves_of(values);
  double total = 0;
  for (const Octave& octave : octaves) total += octave.sum;
  std::vector<int> weighty;
  for (const auto& [exponent, count, sum] : octaves) {
    const bool has_share =
        exponent >= std::ilogb(format.smallest_normal) && sum >= kLeastOctaveShare * total;
    if (count >= kLeastOctaveSize && (has_share || exponent == kOctaveOfZero))
      weighty.push_back(exponent);
  }
  return weighty;
}

using SamplesByOctave = std::map<int, std::vector<Sample>>;

SamplesByOctave octaves_of_elements(const ErrorModel& model, const Blocks* blocks,
                                    const std::vector<Measured>& elements) {
  std::vector<double> truths;
  truths.reserve(elements.size());
  for (const Measured& measured : elements) truths.push_back(measured.truth.value);
  SamplesByOctave octaves;
  for (const int octave : weighty_octaves(truths, model.format())) {
    if (octave != kOctaveOfZero) octaves[octave];
  }
  for (const Measured& measured : elements) {
    const Estimate& truth = measured.truth;
    const auto octave = octaves.find(octave_of(truth.value));
    if (octave == octaves.end() || shows_no_slope(truth)) continue;
    octave->second.push_back({block_of(blocks, measured), truth.value,
                              measured.kernel - truth.value, truth.error,
                              kDeviationPerBudget * measured.budget(model).passing,
                              std::max(std::abs(truth.value), measured.output_rounding),
                              std::copysign(1.0, truth.value)});
  }
  return octaves;
}

Sample octave_sample(const Subject& subject, const Direction& direction, const pass::OctaveSum& sum,
                     const Estimate& truth) {
  const FloatFormat& format = subject.model.format();
  double uncertainty = truth.error;
  if (direction.octave == kOctaveOfZero) {
    // Zeros may stand for what underflowed, or for anything that is a small share of the block.
    uncertainty +=
        format.unit_roundoff * format.smallest_normal * static_cast<double>(sum.members) +
        kLeastOctaveShare * sum.whole_block;
  }
  const double deviation =
      kDeviationPerBudget * subject.model.scale().typical * std::sqrt(sum.squared_budgets);
  return {
      direction.block, truth.value, sum.kernel - truth.value, uncertainty, deviation, sum.scale, 1};
}

// Along the signs of the kernel's gradient. Where blocks are many, each probes only some octaves.
Probes octave_probes(const Subject& subject) {
  constexpr Index kBlocksPerOctave = 32;
  constexpr Index kColours = 2;
  const Blocks& blocks = subject.blocks;
  const std::vector<int> octaves = weighty_octaves(subject.kernel, subject.model.format());
  const Index count = std::ssize(octaves);
  const Index probed =
      blocks.count() / blocks.colour_count() * std::min(kColours, blocks.colour_count());
  std::vector<std::vector<Direction>> probes(
      std::min(count, 1 + (count * kBlocksPerOctave - 1) / probed));
  for (Index p = 0; p < std::ssize(probes); ++p) {
    for (Index block = 0; block < blocks.count(); ++block) {
      if (blocks.colour_of(block) >= kColours) continue;
      const Index turn = std::ssize(probes[p]) + p;
      probes[p].push_back({block, 0, blocks.size(), octaves[turn % count]});
    }
  }
  const DeviceArray<double> weights = subject.executor().make(subject.variable.size());
  subject.executor().for_each(
      weights.size(), pass::WeighBySign{subject.differentiator.orientation(), subject.kernel.data(),
                                        weights.data()});
  return {blocks, {blocks.offsets(), weights, subject.kernel}, probes};
}

SamplesByOctave probe_octaves(const Subject& subject) {
  const Probes probes = octave_probes(subject);
  const Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
  const std::vector<pass::OctaveSum> sums =
      probes.sum(pass::SumOctave{probes.weights(), subject.model.rule()});
  SamplesByOctave samples;
  for (Index d = 0; d < probes.direction_count(); ++d) {
    const Estimate& truth = estimates[d];
    if (sums[d].members == 0 || truth.kink || !std::isfinite(truth.error)) continue;
    samples[probes[d].octave].push_back(octave_sample(subject, probes[d], sums[d], truth));
  }
  return samples;
}

// A probe of one octave parts its elements from those that they are tied with. For the octave of
// zeros, those are the elements that have the tie's whole gradient.
bool may_part_ties(const Subject& subject, int octave) {
  constexpr Index kSample = 64;
  std::vector<Index> nonzero;
  for (Index i = 0; i < subject.variable.size(); ++i) {
    const double claim = subject.candidate.gradient.at(i);
    if (claim != 0 && (octave == kOctaveOfZero || octave_of(claim) == octave)) nonzero.push_back(i);
  }
  std::vector<Index> sample = even_sample(std::ssize(nonzero), kSample);
  for (Index& each : sample) each = nonzero[each];
  return !sample.empty() && may_lie_on_kinks(subject, sample);
}

}  // namespace

std::optional<Bias> find_bias(const Subject& subject, const Screening& screening) {
  const std::optional<double> allowed = subject.model.bias_budget(most_terms(screening.elements));
  if (!allowed) return std::nullopt;
  const Index block_count = subject.blocks.size() > 1 ? subject.blocks.count() : 0;
  const auto whole_slope = [&](double output_share) {
    return significant_slope(whole_tensor_samples(subject, screening, output_share), block_count,
                             *allowed, kPolicy.standard_errors);
  };
  const bool dominates = subject.model.rule().output_rounding_dominates;
  if (const auto slope = whole_slope(dominates ? 0 : 0.25)) {
    const double doubt = subject.model.rule().cancelled_doubt;
    return Bias{"the gradient is " + describe_slope(*slope, *allowed),
                (!dominates && doubt == 1) || whole_slope(doubt)};
  }

  // Rounding to few levels has a bias in each octave. In groups, the octaves are all that measures
  // a slope well, and they are large enough to have little of that.
  if (subject.model.is_quantised() && screening.is_by_element()) return std::nullopt;
  // Probes along the gradient's signs would part the ties. They move so many elements that they
  // would also cross kinks which lie close together, as those of a long sort do.
  const bool is_smooth = subject.survey.longest_step == Survey::kLongestStep;
  if (screening.cover == Screening::Cover::Ties || !(screening.is_by_element() || is_smooth))
    return std::nullopt;
  const SamplesByOctave octaves =
      screening.is_by_element()
          ? octaves_of_elements(subject.model, &subject.blocks, screening.elements)
          : probe_octaves(subject);
  for (const auto& [octave, samples] : octaves) {
    const auto slope =
        significant_slope(samples, block_count, *allowed, kPolicy.repeated_standard_errors);
    if (!slope || (!screening.is_by_element() && may_part_ties(subject, octave))) continue;
    if (octave == kOctaveOfZero)
      return Bias{"the elements that are zero have a true sum that is not", true};
    return Bias{
        fmt::format("the elements of magnitude {:.3g} to {:.3g} are {}", std::ldexp(1.0, octave),
                    std::ldexp(2.0, octave), describe_slope(*slope, *allowed)),
        true};
  }
  return std::nullopt;
}

bool is_biased(const ErrorModel& model, const std::vector<Measured>& elements) {
  const double allowed = model.bias_budget(1).value_or(HUGE_VAL);
  const auto leans = [&](const auto& octave) {
    return significant_slope(octave.second, 0, allowed, kPolicy.repeated_standard_errors)
        .has_value();
  };
  return significant_slope(element_samples(model, nullptr, elements, 0), 0, allowed,
                           kPolicy.standard_errors) ||
         (!model.is_quantised() &&
          std::ranges::any_of(octaves_of_elements(model, nullptr, elements), leans));
}

std::optional<Lean> lean_of(const ErrorModel& model, const std::vector<Measured>& elements) {
  const std::optional<double> allowed = model.bias_budget(most_terms(elements));
  if (!allowed || !model.rule().is_narrow()) return std::nullopt;
  double total = 0;
  double error = 0;
  double uncertainty = 0;
  // Near given inputs, an output may keep its rounding error from draw to draw.
  for (const Sample& sample : element_samples(model, nullptr, elements, 0.125)) {
    total += sample.lever * sample.truth;
    error += sample.lever * sample.error;
    uncertainty += std::abs(sample.lever) *
                   (sample.uncertainty + *allowed * (sample.scale - std::abs(sample.truth)));
  }
  if (!(uncertainty < total * *allowed)) return std::nullopt;
  return Lean{error / total, *allowed + uncertainty / total};
}

}  // namespace gradcheck::detail
