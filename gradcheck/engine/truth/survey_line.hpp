// The survey's first line as a probe, which moved all of every block. Private.
#pragma once

#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// Whether differences in double, with steps of the engine's choice, should find most slopes.
inline bool has_plain_slopes(const Subject& subject) {
  return subject.survey.is_plain && !subject.differentiator.is_always_real() &&
         !subject.oracle.problem().forward.is_coarse() && subject.oracle.chooses_steps();
}

/// For blocks of one colour.
class HostSurveyLine {
 public:
  explicit HostSurveyLine(const Subject& subject)
      : blocks_(subject.blocks),
        moves_(subject.survey.lines.moves.on_host()),
        change_(subject.survey.lines.change.on_host()),
        roughness_(subject.survey.lines.roughness.on_host()),
        skew_(subject.survey.lines.skew.on_host()),
        noise_(subject.survey.noise.per_output.on_host()) {}

  double move(Index element) const { return moves_.data()[element]; }

  /// The slope along the moves of a block. Its error is what an Extrapolation's would be after two
  /// rows, output by output.
  Estimate along_block(Index block) const {
    Estimate estimate{0, 0};
    double largest = 0;
    blocks_.visit_outputs(block, [&](Index j) {
      const double change = change_.data()[j];
      const double roughness = roughness_.data()[j];
      estimate.value += change;
      estimate.error += 2.12 * roughness + 0.67 * std::abs(skew_.data()[j]) + noise_.data()[j];
      estimate.terms += change * change;
      estimate.term_count += change != 0 || roughness != 0 ? 1 : 0;
      largest = std::max(largest, std::abs(change));
    });
    estimate.terms = std::max(largest, std::sqrt(estimate.terms));
    return estimate;
  }

  /// That slope, and what a gradient on the host says of it.
  Reading read(Index block, const double* gradient) const {
    Reading reading{block, 0, along_block(block)};
    const Index start = blocks_.start(block);
    for (const Index offset : blocks_.offsets().on_host())
      reading.kernel += gradient[start + offset] * move(start + offset);
    return reading;
  }

 private:
  const Blocks& blocks_;
  DeviceArray<double> moves_;
  DeviceArray<double> change_;
  DeviceArray<double> roughness_;
  DeviceArray<double> skew_;
  DeviceArray<double> noise_;
};

}  // namespace gradcheck::detail
