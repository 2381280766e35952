#include <algorithm>
#include <climits>
#include <cmath>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/bias.hpp>

namespace gradcheck::detail {
namespace {

// An octave is tested if it has this many elements, and this share of the sum of magnitudes.
constexpr Index kLeastOctaveSize = 64;
constexpr double kLeastOctaveShare = 0.02;
constexpr int kZeros = INT_MIN;
// A right kernel's deviation is taken to be at least this part of its budget.
constexpr double kDeviationPerBudget = 1.0 / 8;

/// A weighted sum of gradient elements.
struct Sample {
  Index block;
  double truth;
  double error;
  /// What may shift `error` one way, and is not the kernel's doing.
  double uncertainty;
  double deviation;
  /// What the allowed slope is a fraction of.
  double scale;
  /// The sample's weight in the fit.
  double lever;
};

/// The slope of error against truth, if it is past `allowed` by `standard_errors`.
std::optional<double> significant_slope(const std::vector<Sample>& samples, Index block_count,
                                        double allowed, double standard_errors) {
  double largest = 0;
  for (const Sample& s : samples) largest = std::max(largest, std::abs(s.lever * s.truth));
  if (largest == 0) return std::nullopt;
  double total = 0;
  double error = 0;
  double excused = 0;
  double concentration = 0;
  for (const Sample& s : samples) {
    total += s.lever * s.truth;
    error += s.lever * s.error;
    excused += std::abs(s.lever) * (s.uncertainty + allowed * s.scale);
    concentration += (s.lever * s.truth / largest) * (s.lever * s.truth / largest);
  }
  const double slope = error / total;

  // Three variances: as scattered, as scattered by block, whose elements share rounding errors
  // such as a normaliser's, and as modelled, which a few samples that agree by chance need.
  const auto square = [&](double value) { return (value / total) * (value / total); };
  double scattered = 0;
  double modelled = 0;
  std::vector<double> per_block(block_count);
  for (const Sample& s : samples) {
    const double score = s.lever * (s.error - slope * s.truth);
    scattered += square(score);
    modelled += square(s.lever * s.deviation);
    per_block[s.block] += score;
  }
  double by_block = 0;
  for (const double score : per_block) by_block += square(score);
  // With one sample, two modelled errors come to the element's whole budget. With many, the
  // scatter can be trusted.
  const double few_samples = 0.3 + 3.7 * concentration * square(largest);
  const double standard_error =
      std::max(std::sqrt(std::max(scattered, by_block)), few_samples * std::sqrt(modelled));

  const double margin = standard_errors * standard_error + excused / std::abs(total);
  return std::abs(slope) > margin ? std::optional(slope) : std::nullopt;
}

std::string describe(double slope, double allowed) {
  const int digits = std::clamp(3 - static_cast<int>(std::log10(std::abs(slope))), 3, 17);
  return fmt::format("{:.{}g} times the truth on average, where 1 +- {:.2g} is allowed", 1 + slope,
                     digits, allowed);
}

// `output_share` is how much of the output's rounding the allowed slope is also a fraction of.
std::vector<Sample> whole_tensor_samples(const Subject& subject, const Screening& screening,
                                         double output_share) {
  const FloatFormat& format = subject.model.format();
  const double typical = subject.model.scale().typical;
  const Index term_count = most_terms(screening.elements);
  std::vector<Sample> samples;
  for (std::size_t p = 0; p < screening.probes.size(); ++p) {
    for (Index d = 0; d < screening.probes[p].size(); ++d) {
      const Reading& reading = screening.readings[p][d];
      if (reading.truth.kink || !std::isfinite(reading.truth.error)) continue;
      double budgets = 0;
      double rounding = 0;
      double subnormal = 0;
      for (const auto& [element, weight] : screening.probes[p].weights(d)) {
        const double budget =
            subject.likely_budget(element, term_count, reading.truth.terms / reading.norm);
        budgets += std::pow(weight * budget / typical, 2);
        rounding += std::pow(weight * subject.model.output_rounding(element) / typical, 2);
        if (std::abs(subject.kernel[element]) < format.smallest_normal)
          subnormal += weight * weight;
      }
      const double truth = reading.truth.value;
      const double underflow = format.unit_roundoff * format.smallest_normal * std::sqrt(subnormal);
      samples.push_back({reading.block, truth, reading.residual(), reading.truth.error + underflow,
                         kDeviationPerBudget * typical * std::sqrt(budgets),
                         std::max(std::abs(truth), output_share * typical * std::sqrt(rounding)),
                         truth / typical});
    }
  }
  return samples;
}

int octave_of(double value) { return value == 0 ? kZeros : std::ilogb(value); }

// The octaves that are worth a test, leaving out subnormal values.
std::vector<int> weighty_octaves(std::span<const double> values, const FloatFormat& format) {
  std::map<int, std::pair<Index, double>> octaves;
  double total = 0;
  for (const double value : values) {
    total += std::abs(value);
    if (value != 0 && std::abs(value) < format.smallest_normal) continue;
    auto& [count, sum] = octaves[octave_of(value)];
    ++count;
    sum += std::abs(value);
  }
  std::vector<int> weighty;
  for (const auto& [octave, tally] : octaves) {
    const bool has_share = octave == kZeros || tally.second >= kLeastOctaveShare * total;
    if (tally.first >= kLeastOctaveSize && has_share) weighty.push_back(octave);
  }
  return weighty;
}

using SamplesByOctave = std::map<int, std::vector<Sample>>;

SamplesByOctave octaves_of_elements(const Subject& subject, const std::vector<Measured>& elements) {
  std::vector<double> truths;
  truths.reserve(elements.size());
  for (const Measured& measured : elements) truths.push_back(measured.truth.value);
  SamplesByOctave octaves;
  for (const int octave : weighty_octaves(truths, subject.model.format())) {
    if (octave != kZeros) octaves[octave];
  }
  for (const auto& [element, truth] : elements) {
    const auto octave = octaves.find(octave_of(truth.value));
    if (octave == octaves.end() || truth.kink) continue;
    octave->second.push_back(
        {subject.blocks.block_of_element(element), truth.value,
         subject.kernel[element] - truth.value, truth.error,
         kDeviationPerBudget * subject.model.budget(element, truth).conclusive,
         std::max(std::abs(truth.value), subject.model.output_rounding(element)),
         std::copysign(1.0, truth.value)});
  }
  return octaves;
}

Sample octave_sample(const Subject& subject, const Probe& probe, Index direction,
                     const Estimate& truth) {
  const FloatFormat& format = subject.model.format();
  const double typical = subject.model.scale().typical;
  const auto weights = probe.weights(direction);
  Sample sample{probe.block(direction), truth.value, -truth.value, truth.error, 0, 0, 1};
  for (const auto& [element, weight] : weights) {
    sample.error += weight * subject.kernel[element];
    sample.deviation += std::pow(subject.likely_budget(element, 1) / typical, 2);
    sample.scale +=
        std::max(std::abs(subject.kernel[element]), subject.model.output_rounding(element));
  }
  sample.deviation = kDeviationPerBudget * typical * std::sqrt(sample.deviation);
  if (subject.kernel[weights[0].element] == 0) {
    // Zeros may stand for what underflowed, or for anything that is a small share of the block.
    sample.uncertainty +=
        format.unit_roundoff * format.smallest_normal * static_cast<double>(weights.size());
    for (Index member = 0; member < subject.blocks.size(); ++member) {
      sample.uncertainty += kLeastOctaveShare *
                            std::abs(subject.kernel[subject.blocks.element(sample.block, member)]);
    }
  }
  return sample;
}

// Sums each octave of the kernel's gradient along its signs. Where blocks are many, each probes
// only some octaves.
SamplesByOctave probe_octaves(const Subject& subject) {
  constexpr Index kBlocksPerOctave = 32;
  const Blocks& blocks = subject.blocks;
  const std::vector<int> octaves = weighty_octaves(subject.kernel, subject.model.format());
  const Index count = std::ssize(octaves);
  std::vector<Probe> probes(std::min(count, 1 + (count * kBlocksPerOctave - 1) / blocks.count()));
  for (Index p = 0; p < std::ssize(probes); ++p) {
    for (Index block = 0; block < blocks.count(); ++block) {
      const int octave = octaves[(block + p) % count];
      for (Index member = 0; member < blocks.size(); ++member) {
        const Index element = blocks.element(block, member);
        if (octave_of(subject.kernel[element]) != octave) continue;
        const double side = subject.kernel[element] < 0 ? -1 : 1;
        if (subject.differentiator.orient(element, side) == side)
          probes[p].add(block, element, side);
      }
    }
  }
  const Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
  SamplesByOctave samples;
  for (std::size_t p = 0; p < probes.size(); ++p) {
    for (Index d = 0; d < probes[p].size(); ++d) {
      const Estimate& truth = estimates[p][d];
      if (truth.kink || !std::isfinite(truth.error)) continue;
      const int octave = octave_of(subject.kernel[probes[p].weights(d)[0].element]);
      samples[octave].push_back(octave_sample(subject, probes[p], d, truth));
    }
  }
  return samples;
}

}  // namespace

std::optional<Bias> find_bias(const Subject& subject, const Screening& screening) {
  const std::optional<double> allowed = subject.model.bias_budget(most_terms(screening.elements));
  if (!allowed) return std::nullopt;
  const Index block_count = subject.blocks.count();
  const auto whole_slope = [&](double output_share) {
    return significant_slope(whole_tensor_samples(subject, screening, output_share), block_count,
                             *allowed, 2);
  };
  const bool swamped = subject.model.is_swamped();
  if (const auto slope = whole_slope(swamped ? 0 : 0.25)) {
    const double doubt = subject.model.output_rounding_doubt();
    return Bias{"the gradient is " + describe(*slope, *allowed),
                (!swamped && doubt == 1) || whole_slope(doubt)};
  }

  const SamplesByOctave octaves = screening.is_exhaustive()
                                      ? octaves_of_elements(subject, screening.elements)
                                      : probe_octaves(subject);
  for (const auto& [octave, samples] : octaves) {
    const auto slope = significant_slope(samples, block_count, *allowed, 4);
    if (!slope) continue;
    if (octave == kZeros)
      return Bias{"the elements that are zero have a true sum that is not", true};
    return Bias{
        fmt::format("the elements of magnitude {:.3g} to {:.3g} are {}", std::ldexp(1.0, octave),
                    std::ldexp(2.0, octave), describe(*slope, *allowed)),
        true};
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
