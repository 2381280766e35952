#include <algorithm>
#include <cmath>
#include <optional>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/survey.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// 64 roundings of f32, so that a forward that is f32 inside shows its noise; yet its fourth power
// is far below double's, so that a smooth function shows nothing else.
constexpr double kFirstSpacing = 0x1p-18;
constexpr double kFineSpacing = 0x1p-32;
// Noise above 128 roundings of double may be kinks or curvature, which a finer look removes.
constexpr double kPlainNoise = 0x1p-46;
// Over this, even the statistics of a long row move by many roundings of f32.
constexpr double kWideSpacing = 0x1p-7;
// More noise than this is no rounding of f32, even of a value that is 256 times the result.
constexpr double kMostF32Noise = 0x1p-16;
// A smaller share of the slope is lost in that noise, even over the wide spacing.
constexpr double kLeastF32Share = 0x1p-16;
// Large enough to stand clear of noise, and small enough for the gradient to change linearly.
constexpr double kConditionShift = 0x1p-12;
constexpr Index kThoroughLines = 3;

struct Look {
  SurveyLines lines;
  double spacing = 0;
  /// Added to each output's own magnitude, since small outputs often come from cancellation.
  double common_magnitude = 0;
  double relative_noise = 0;
  double roughness = 0;
  double change = 0;
  bool responds = false;

  /// The five points say nothing about a slope.
  bool is_garbled() const { return 16 * roughness > change; }
};

pass::WeightedOutputs weighted_outputs(Oracle& oracle) {
  return {oracle.problem().upstream.data(), oracle.outputs().data(),
          oracle.problem().output_count()};
}

// The weighted outputs at each multiple of `moves`.
std::vector<DeviceArray<double>> sample(const Problem& problem, Evaluator& evaluator, int input,
                                        const double* moves, const std::vector<double>& multiples) {
  const Executor& executor = problem.executor;
  std::vector<DeviceArray<double>> samples(multiples.size());
  evaluator.run(
      input, std::ssize(multiples),
      [&](Index job, double* distances) {
        executor.for_each(problem.inputs[input].size(),
                          pass::Scale{moves, multiples[job], distances});
      },
      [&](Index job, const DeviceArray<double>& change, Index) { samples[job] = change; });
  return samples;
}

SurveyLines walk(Oracle& oracle, Evaluator& evaluator, int input, double spacing,
                 bool is_thorough) {
  const Problem& problem = oracle.problem();
  const Executor& executor = problem.executor;
  const Variable& x = problem.inputs[input];
  const Index outputs = problem.output_count();
  const Index count = problem.weighted_outputs < 16 || is_thorough ? kThoroughLines : 1;
  SurveyLines lines{count,
                    executor.make(count * x.size()),
                    executor.make(count * outputs),
                    executor.make(count * outputs),
                    executor.make(count * outputs),
                    executor.make(count * outputs)};
  for (Index t = 0; t < count; ++t) {
    const Random random = problem.random.stream("survey").stream(input).stream(t);
    double* const moves = lines.moves.data() + t * x.size();
    executor.for_each(x.size(), pass::PlanSurveyLine{x.coordinates, random, spacing, moves});
    const auto y = sample(problem, evaluator, input, moves, {-2, -1, 1, 2});
    executor.for_each(outputs,
                      pass::DifferenceSurveyLine{
                          y[0].data(), y[1].data(), y[2].data(), y[3].data(),
                          lines.change.data() + t * outputs, lines.roughness.data() + t * outputs,
                          lines.bend.data() + t * outputs, lines.skew.data() + t * outputs});
  }
  return lines;
}

Look look(Oracle& oracle, Evaluator& evaluator, int input, double spacing,
          bool is_thorough = false) {
  const Executor& executor = oracle.problem().executor;
  const pass::WeightedOutputs outputs = weighted_outputs(oracle);
  Look look{walk(oracle, evaluator, input, spacing, is_thorough), spacing};
  const SurveyLines& lines = look.lines;

  const DeviceArray<double> sizes = executor.make(outputs.count);
  executor.for_each(outputs.count, pass::SizeOutputs{outputs, lines.change.data(), sizes.data()});
  look.common_magnitude = median_of_nonzero(sizes);

  const Index size = lines.change.size();
  const DeviceArray<double> relative = executor.make(size);
  const DeviceArray<double> roughness = executor.make(size);
  const DeviceArray<double> change = executor.make(size);
  const pass::RateSurveyLines rate{
      outputs,         look.common_magnitude, lines.change.data(), lines.roughness.data(),
      relative.data(), roughness.data(),      change.data()};
  look.responds = executor.reduce(size, rate).count > 0;
  // The last tenth is left out, for the outputs that crossed a kink. Twice the rest is about three
  // deviations.
  look.relative_noise = 2 * quantile(relative, 0.9);
  look.roughness = quantile(roughness, 0.9);
  look.change = quantile(change, 0.9);
  return look;
}

// How far the changes of most outputs at the coarse spacing are from what the fine one predicts.
double disagreement(const Look& fine, const Look& coarse) {
  const DeviceArray<double>& change = fine.lines.change;
  const DeviceArray<double> differences = change.executor().make(change.size());
  change.executor().for_each(
      change.size(), pass::CompareSlopes{change.data(), coarse.lines.change.data(),
                                         coarse.spacing / fine.spacing, differences.data()});
  return quantile(differences, 0.9);
}

// What the noise of both makes of that.
double roughness_of_both(const Look& fine, const Look& coarse) {
  return coarse.roughness + coarse.spacing / fine.spacing * fine.roughness;
}

// Rounding inside the function also vanishes at a fine spacing, where it absorbs the move. Then
// the slopes differ.
bool shows_same_function_better(const Look& fine, const Look& coarse) {
  const double ratio = coarse.spacing / fine.spacing;
  if (fine.is_garbled() || fine.change * ratio < coarse.change / 2) return false;
  if (fine.roughness > coarse.roughness / 16) return false;
  if (coarse.is_garbled()) return true;
  return disagreement(fine, coarse) <= 16 * roughness_of_both(fine, coarse) + coarse.change / 256;
}

// What curvature adds to a change. So does the rounding of a linear function, which is the same on
// both sides, and leaves no roughness.
double odd_error(const Look& look) { return quantile_of_nonzero(look.lines.skew, 0.9); }

// A kernel may compute only a part in f32, as a norm does its statistics. That part absorbs a short
// move, and leaves a smooth function that lacks its slope. Gives a look that shows its noise.
std::optional<Look> look_past_f32_part(Oracle& oracle, int input, const Look& finest) {
  if (!oracle.problem().forward.may_round_inside() || !finest.responds ||
      finest.spacing > kFirstSpacing)
    return std::nullopt;
  try {
    Look wide = look(oracle, oracle.in_double(), input, kWideSpacing);
    const double explained = 8 * roughness_of_both(finest, wide) + odd_error(wide) +
                             8 * kWideSpacing / finest.spacing * odd_error(finest) +
                             kLeastF32Share * wide.change;
    if (wide.is_garbled() || wide.relative_noise > kMostF32Noise ||
        disagreement(finest, wide) <= explained)
      return std::nullopt;
    // All outputs of a row share the rounding of its statistics, so one line has few samples of it.
    if (wide.lines.count < kThoroughLines)
      wide = look(oracle, oracle.in_double(), input, kWideSpacing, true);
    wide.relative_noise = std::max(wide.relative_noise, kF32Unit);
    return wide;
  } catch (const OpFailure&) {
    return std::nullopt;  // The op may refuse inputs so far off.
  }
}

// Where kinks lie close together, as in a long sort, the finer look crosses fewer.
double noise_aside(Oracle& oracle, int input, double spacing) {
  const auto aside = Evaluator::in_double(nearby_point(oracle.problem(), 0x1p12 * spacing, 0),
                                          oracle.problem(), oracle.budget());
  const Look coarse = look(oracle, *aside, input, spacing);
  if (coarse.relative_noise <= kPlainNoise || spacing <= kFineSpacing) return coarse.relative_noise;
  const Look fine = look(oracle, *aside, input, kFineSpacing);
  return (shows_same_function_better(fine, coarse) ? fine : coarse).relative_noise;
}

bool are_f32_values(const DeviceArray<double>& outputs) {
  return outputs.executor().reduce(outputs.size(), pass::FindFinerThanF32{outputs.data()}).count ==
         0;
}

// A kernel that rounds its result to f32 may not move at all over the lines, and a few outputs
// may move evenly by chance.
bool hides_f32_rounding(Oracle& oracle, const Look& look) {
  const PreciseForward& forward = oracle.problem().forward;
  if (forward.in_real || forward.may_be_flat || !are_f32_values(oracle.outputs())) return false;
  if (look.spacing > kFirstSpacing) return true;
  if (forward.is_coarse() || !(look.change > 0 && look.relative_noise < 0x1p-30)) return false;
  const Evaluator::Point nearby = nearby_point(oracle.problem(), kFirstSpacing, 0);
  return are_f32_values(Evaluator::in_double(nearby, oracle.problem(), oracle.budget())->outputs());
}

}  // namespace

Survey::Survey(Oracle& oracle, int input) {
  // A 16-bit kernel needs a spacing of several roundings.
  const double rounding = oracle.problem().forward.unit;
  const double first_spacing = rounding > kF32Unit ? std::sqrt(rounding) / 2 : kFirstSpacing;
  Look best = look(oracle, oracle.in_double(), input, first_spacing);
  // Inputs near zero, or outputs with a large offset, need a wider look.
  const double unit = std::max(1.0, 1 / oracle.problem().inputs[input].coordinates.least_reach);
  if (!best.responds && unit > 16)
    best = look(oracle, oracle.in_double(), input, first_spacing * unit);
  if (!best.responds && !oracle.problem().forward.may_be_flat)
    best = look(oracle, oracle.in_double(), input, std::max(0x1p-8, 4 * first_spacing) * unit);

  const bool may_be_flat = oracle.problem().forward.may_be_flat;
  bool may_be_kinks = best.is_garbled();
  std::optional<Look> rejected;  // A finer look that had other slopes, or no less noise.
  for (const double finer : {kFineSpacing, 0x1p-46}) {
    if (best.relative_noise <= kPlainNoise || oracle.problem().forward.is_coarse()) break;
    Look fine = look(oracle, oracle.in_double(), input, finer);
    may_be_kinks = may_be_kinks || fine.roughness <= best.roughness / 16;
    if (may_be_flat && fine.roughness == 0 && fine.change == 0) {
      best = std::move(fine);
      break;
    }
    if (shows_same_function_better(fine, best)) {
      if (best.is_garbled()) longest_step = finer < 0x1p-40 ? 16 * finer : 0x1p10 * finer;
      best = std::move(fine);
      break;
    }
    // At a kink, the roughness is in proportion to the spacing, however fine that is.
    const double proportion = (fine.roughness / best.roughness) / (fine.spacing / best.spacing);
    if (!best.is_garbled() && fine.responds) rejected = std::move(fine);
    if (!best.is_garbled() || (proportion > 0.5 && proportion < 2)) break;
  }
  // Kinks and jumps at the inputs pass for noise at any spacing. They are gone a little way off.
  if (may_be_kinks && best.relative_noise > kPlainNoise && rounding < kF32Unit &&
      best.spacing <= kFirstSpacing) {
    const double aside = noise_aside(oracle, input, best.spacing);
    if (aside < best.relative_noise / 16) best.relative_noise = 4 * aside;
  }
  if (auto wide = look_past_f32_part(oracle, input, rejected ? *rejected : best)) {
    wide->relative_noise = std::max(wide->relative_noise, best.relative_noise);
    best = std::move(*wide);
    longest_step = kLongestStep;
  }
  rejected.reset();
  const bool is_quiet = best.spacing == kFirstSpacing && best.relative_noise <= kPlainNoise;
  is_straight =
      is_quiet && root_mean_square(best.lines.bend) <= 8 * root_mean_square(best.lines.roughness);
  const bool is_f32 = hides_f32_rounding(oracle, best);
  best.lines.bend = {};
  lines = std::move(best.lines);
  is_plain = is_quiet && !is_f32;
  spacing = best.spacing;
  responds = best.responds;

  noise.relative = std::max({best.relative_noise, rounding, is_f32 ? kF32Unit : 0});
  const Executor& executor = oracle.problem().executor;
  noise.per_output = executor.make(oracle.problem().output_count());
  executor.for_each(noise.per_output.size(),
                    pass::BoundNoise{weighted_outputs(oracle), best.common_magnitude,
                                     noise.relative, noise.per_output.data()});
  if (responds && rounding <= kF32Unit) measure_condition(oracle, input);
}

// A shift that leaves a kink changes the slope, however short it is. Two shifts the same way stay
// on one piece, so between them only curvature shows.
void Survey::measure_condition(Oracle& oracle, int input) {
  constexpr double kSuspect = 32;
  const DeviceArray<double> shifted = measure_drift(oracle, input, kConditionShift, lines.change);
  if (condition_bound > kSuspect) measure_drift(oracle, input, 2 * kConditionShift, shifted);
}

DeviceArray<double> Survey::measure_drift(Oracle& oracle, int input, double shift,
                                          const DeviceArray<double>& before) {
  const Problem& problem = oracle.problem();
  const Executor& executor = problem.executor;
  const auto shifted = Evaluator::with_outputs(oracle.shifted_point(shift, 0), oracle.outputs(),
                                               problem, oracle.budget());
  const DeviceArray<double> after = executor.make(before.size());
  const DeviceArray<double> changes = executor.make(before.size());
  const DeviceArray<double> least_drift = executor.make(changes.size());
  const DeviceArray<double> most_drift = executor.make(changes.size());
  for (Index t = 0; t < lines.count; ++t) {
    const double* const moves = lines.moves.data() + t * problem.inputs[input].size();
    const auto y = sample(problem, *shifted, input, moves, {-1, 1});
    const Index first = t * noise.per_output.size();
    executor.for_each(
        noise.per_output.size(),
        pass::MeasureDrift{y[0].data(), y[1].data(), before.data() + first, noise.per_output.data(),
                           after.data() + first, changes.data() + first, least_drift.data() + first,
                           most_drift.data() + first});
  }
  // Zeros count towards the median here: a few outputs that crossed a kink are not typical.
  const auto typical = [](const DeviceArray<double>& values) {
    return std::min(root_mean_square(values), 16 * quantile(values, 0.5));
  };
  const double unit = kConditionShift * typical(changes);
  if (unit == 0) return after;
  condition = typical(least_drift) / unit;
  condition_bound = std::max(condition, quantile(most_drift, 0.9) / unit);
  return after;
}

bool Survey::holds_in_real(Oracle& oracle, int input) const {
  constexpr double kShrink = 0x1p-60;
  const std::vector<double> precise =
      sample(oracle.problem(), oracle.in_real(), input, lines.moves.data(), {kShrink})
          .front()
          .download();
  const std::vector<double> change = lines.change.download();
  const std::vector<double> roughness = lines.roughness.download();
  const std::vector<double> skew = lines.skew.download();
  const std::vector<double> bound = noise.per_output.download();
  Index clear = 0;
  Index contradicted = 0;
  for (std::size_t j = 0; j < precise.size(); ++j) {
    const double size = std::abs(change[j]);
    const double doubt = 4 * (roughness[j] + std::abs(skew[j]) + bound[j]);
    if (!(size > 2 * doubt)) continue;
    ++clear;
    contradicted += std::abs(precise[j] / kShrink - change[j]) <= size / 64 + doubt ? 0 : 1;
  }
  return 20 * contradicted <= clear;
}

}  // namespace gradcheck::detail
