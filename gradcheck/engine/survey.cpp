#include <algorithm>
#include <cmath>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/engine/survey.hpp>

namespace gradcheck::detail {
namespace {

// 64 roundings of f32, so that a forward that is f32 inside shows its noise; yet its fourth power
// is far below double's, so that a smooth function shows nothing else.
constexpr double kFirstSpacing = 0x1p-18;
// Noise above 128 roundings of double may be kinks or curvature, which a finer look removes.
constexpr double kPlainNoise = 0x1p-46;
// Large enough to stand clear of noise, and small enough for the gradient to change linearly.
constexpr double kConditionShift = 0x1p-12;

struct Look {
  std::vector<Transect> transects;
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

// The weighted outputs at each multiple of `moves`.
std::vector<std::vector<double>> sample(Evaluator& evaluator, int input,
                                        const std::vector<double>& moves,
                                        const std::vector<double>& multiples) {
  std::vector<std::vector<double>> samples(multiples.size());
  evaluator.run(
      input, std::ssize(multiples),
      [&](Index job, std::vector<Move>& out) {
        for (Index i = 0; i < std::ssize(moves); ++i) out.push_back({i, multiples[job] * moves[i]});
      },
      [&](Index job, auto change) { samples[job].assign(change.begin(), change.end()); });
  return samples;
}

Transect walk(Oracle& oracle, int input, double spacing, Index draw) {
  const Variable& x = oracle.problem().inputs[input];
  const Random random = oracle.problem().random.stream("survey").stream(input).stream(draw);
  Transect transect;
  transect.moves.resize(x.size());
  for (Index i = 0; i < x.size(); ++i) {
    const double room = std::min(x.room(i, 1), x.room(i, -1));
    const double length = std::min(spacing * x.reach(i), std::min(64 * spacing, 0.125) * room);
    transect.moves[i] = random.sign(i) * (1 + random.uniform(i)) * length;
  }
  const auto y = sample(oracle.in_double(), input, transect.moves, {-2, -1, 1, 2});
  for (std::size_t j = 0; j < y[0].size(); ++j) {
    transect.change.push_back((y[2][j] - y[1][j]) / 2);
    transect.roughness.push_back(std::abs(y[0][j] + y[3][j] - 4 * (y[1][j] + y[2][j])) /
                                 std::sqrt(70.0));
  }
  return transect;
}

Look look(Oracle& oracle, int input, double spacing) {
  const std::vector<double>& upstream = oracle.problem().upstream;
  const std::vector<double>& outputs = oracle.outputs();
  const auto weighted_outputs = std::ranges::count_if(upstream, [](double v) { return v != 0; });
  Look look;
  look.spacing = spacing;
  for (Index draw = 0; draw < (weighted_outputs < 16 ? 3 : 1); ++draw) {
    look.transects.push_back(walk(oracle, input, spacing, draw));
  }

  std::vector<double> magnitudes;
  for (std::size_t j = 0; j < upstream.size(); ++j) {
    if (upstream[j] == 0) continue;
    magnitudes.push_back(std::abs(outputs[j]) +
                         std::abs(look.transects[0].change[j] / upstream[j]));
  }
  look.common_magnitude = median_of_nonzero(magnitudes);

  std::vector<double> relative;
  std::vector<double> roughness;
  std::vector<double> change;
  for (const Transect& transect : look.transects) {
    for (std::size_t j = 0; j < upstream.size(); ++j) {
      if (upstream[j] == 0 || (outputs[j] == 0 && transect.change[j] == 0)) continue;
      const double magnitude =
          std::abs(upstream[j]) * (std::abs(outputs[j]) + look.common_magnitude);
      relative.push_back(transect.roughness[j] / magnitude);
      roughness.push_back(transect.roughness[j]);
      change.push_back(transect.change[j]);
      look.responds |= std::abs(transect.change[j]) > 0x1p-45 * std::abs(upstream[j] * outputs[j]);
    }
  }
  // The last tenth is left out, for the outputs that crossed a kink. Twice the rest is about three
  // deviations.
  look.relative_noise = 2 * quantile(std::move(relative), 0.9);
  look.roughness = quantile(std::move(roughness), 0.9);
  look.change = quantile(std::move(change), 0.9);
  return look;
}

// Rounding inside the function also vanishes at a fine spacing, where it absorbs the move. Then
// the slopes differ.
bool shows_same_function_better(const Look& fine, const Look& coarse) {
  const double ratio = coarse.spacing / fine.spacing;
  if (fine.is_garbled() || fine.change * ratio < coarse.change / 2) return false;
  if (fine.roughness > coarse.roughness / 16) return false;
  if (coarse.is_garbled()) return true;
  std::vector<double> disagreement;
  for (std::size_t t = 0; t < fine.transects.size(); ++t) {
    for (std::size_t j = 0; j < fine.transects[t].change.size(); ++j) {
      disagreement.push_back(fine.transects[t].change[j] * ratio - coarse.transects[t].change[j]);
    }
  }
  return quantile(std::move(disagreement), 0.9) <=
         16 * (coarse.roughness + ratio * fine.roughness) + coarse.change / 256;
}

// A kernel that rounds its result to f32 may not move at all over the transects.
bool gives_f32_values(Oracle& oracle) {
  const auto is_f32 = [](double value) { return round_to(DType::F32, value) == value; };
  return !oracle.problem().forward.in_real && std::ranges::all_of(oracle.outputs(), is_f32);
}

}  // namespace

Survey::Survey(Oracle& oracle, int input) {
  Look best = look(oracle, input, kFirstSpacing);
  // Inputs near zero, or outputs with a large offset, need a wider look.
  const double unit = std::max(1.0, 1 / oracle.problem().inputs[input].least_reach);
  if (!best.responds && unit > 16) best = look(oracle, input, kFirstSpacing * unit);
  if (!best.responds) best = look(oracle, input, 0x1p-8 * unit);

  for (const double finer : {0x1p-32, 0x1p-46}) {
    if (best.relative_noise <= kPlainNoise) break;
    Look fine = look(oracle, input, finer);
    if (shows_same_function_better(fine, best)) {
      if (best.is_garbled()) longest_step = finer < 0x1p-40 ? 16 * finer : 0x1p10 * finer;
      best = std::move(fine);
      break;
    }
    if (!best.is_garbled()) break;
  }
  transects = std::move(best.transects);
  spacing = best.spacing;
  responds = best.responds;

  const bool is_f32 = spacing > kFirstSpacing && gives_f32_values(oracle);
  const double relative_noise = std::max(best.relative_noise, is_f32 ? 0x1p-24 : 0x1p-53);
  const std::vector<double>& upstream = oracle.problem().upstream;
  const std::vector<double>& outputs = oracle.outputs();
  noise.resize(upstream.size());
  for (std::size_t j = 0; j < noise.size(); ++j) {
    if (upstream[j] == 0) continue;
    noise[j] =
        relative_noise * std::abs(upstream[j]) * (std::abs(outputs[j]) + best.common_magnitude);
  }
  if (responds) measure_condition(oracle, input);
}

void Survey::measure_condition(Oracle& oracle, int input) {
  const auto shifted = oracle.shifted(kConditionShift, 0);
  std::vector<double> changes;
  std::vector<double> least_drift;
  std::vector<double> most_drift;
  for (const Transect& transect : transects) {
    const auto y = sample(*shifted, input, transect.moves, {-1, 1});
    for (std::size_t j = 0; j < noise.size(); ++j) {
      if (transect.change[j] == 0) continue;
      const double drift = std::abs((y[1][j] - y[0][j]) / 2 - transect.change[j]);
      changes.push_back(transect.change[j]);
      least_drift.push_back(std::max(0.0, drift - 2 * noise[j]));
      most_drift.push_back(drift + noise[j]);
    }
  }
  // Zeros count towards the median here: a few outputs that crossed a kink are not typical.
  const auto typical = [](const std::vector<double>& values) {
    return std::min(root_mean_square(values), 16 * quantile(values, 0.5));
  };
  const double unit = kConditionShift * typical(changes);
  if (unit == 0) return;
  condition = typical(least_drift) / unit;
  condition_bound = std::max(condition, quantile(std::move(most_drift), 0.9) / unit);
}

bool Survey::holds_in_real(Oracle& oracle, int input) const {
  constexpr double kShrink = 0x1p-60;
  const Transect& transect = transects.front();
  const auto precise = sample(oracle.in_real(), input, transect.moves, {kShrink}).front();
  Index clear = 0;
  Index contradicted = 0;
  for (std::size_t j = 0; j < precise.size(); ++j) {
    const double size = std::abs(transect.change[j]);
    const double doubt = 4 * (transect.roughness[j] + noise[j]);
    if (!(size > 2 * doubt)) continue;
    ++clear;
    contradicted +=
        std::abs(precise[j] / kShrink - transect.change[j]) <= size / 64 + doubt ? 0 : 1;
  }
  return 20 * contradicted <= clear;
}

}  // namespace gradcheck::detail
