// The passes of the survey, and of the scale that is taken from it. Its lines lie end to end, so
// their element t belongs to output t % output_count. Private.
#pragma once

#include <gradcheck/core/random.hpp>
#include <gradcheck/engine/passes/coordinates.hpp>
#include <gradcheck/engine/passes/values.hpp>

namespace gradcheck::detail::pass {

struct PlanSurveyLine {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double length =
        std::min(spacing * x.reach(i), std::min(64 * spacing, 0.125) * x.room_both_ways(i));
    moves[i] = random.sign(i) * (1 + random.uniform(i)) * length;
  }

  Coordinates x;
  Random random;
  double spacing;
  double* moves;
};

/// From the weighted changes at -2, -1, 1 and 2 spacings.
struct DifferenceSurveyLine {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    change[j] = (ahead[j] - behind[j]) / 2;
    bend[j] = ahead[j] + behind[j];
    skew[j] = (far_ahead[j] - far_behind[j]) / 2 - (ahead[j] - behind[j]);
    roughness[j] =
        std::abs(far_behind[j] + far_ahead[j] - 4 * (behind[j] + ahead[j])) / std::sqrt(70.0);
  }

  const double* far_behind;
  const double* behind;
  const double* ahead;
  const double* far_ahead;
  double* change;
  double* roughness;
  double* bend;
  double* skew;
};

struct WeightedOutputs {
  /// `common` is added to each output's own magnitude.
  GRADCHECK_HOST_DEVICE double magnitude(Index j, double common) const {
    return std::abs(upstream[j]) * (std::abs(values[j]) + common);
  }

  const double* upstream;
  const double* values;
  Index count;
};

struct SizeOutputs {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    const double upstream = outputs.upstream[j];
    sizes[j] =
        upstream == 0 ? kLeftOut : std::abs(outputs.values[j]) + std::abs(change[j] / upstream);
  }

  WeightedOutputs outputs;
  const double* change;
  double* sizes;
};

/// Copies what the outputs that matter show, and finds those that respond.
struct RateSurveyLines {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index t, Found& responding) const {
    const Index j = t < outputs.count ? t : t % outputs.count;
    const bool matters = outputs.upstream[j] != 0 && (outputs.values[j] != 0 || change[t] != 0);
    relative_roughness[t] = matters ? roughness[t] / outputs.magnitude(j, common) : kLeftOut;
    kept_roughness[t] = matters ? roughness[t] : kLeftOut;
    kept_change[t] = matters ? change[t] : kLeftOut;
    responding.add_if(matters && std::abs(change[t]) > 0x1p-45 * outputs.magnitude(j, 0), t);
  }

  WeightedOutputs outputs;
  double common;
  const double* change;
  const double* roughness;
  double* relative_roughness;
  double* kept_roughness;
  double* kept_change;
};

struct CompareSlopes {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index t) const {
    disagreement[t] = fine[t] == 0 && coarse[t] == 0 ? kLeftOut : fine[t] * ratio - coarse[t];
  }

  const double* fine;
  const double* coarse;
  double ratio;
  double* disagreement;
};

struct BoundNoise {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    noise[j] = outputs.upstream[j] == 0 ? 0 : relative * outputs.magnitude(j, common);
  }

  WeightedOutputs outputs;
  double common;
  double relative;
  double* noise;
};

/// How far a line's change is from the same at a shifted point, without the noise and with it.
struct MeasureDrift {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    const bool moved = change[j] != 0;
    shifted_change[j] = (ahead[j] - behind[j]) / 2;
    const double drift = std::abs(shifted_change[j] - change[j]);
    kept_change[j] = moved ? change[j] : kLeftOut;
    least_drift[j] = moved ? std::max(0.0, drift - 2 * noise[j]) : kLeftOut;
    most_drift[j] = moved ? drift + noise[j] : kLeftOut;
  }

  const double* behind;
  const double* ahead;
  const double* change;
  const double* noise;
  double* shifted_change;
  double* kept_change;
  double* least_drift;
  double* most_drift;
};

/// The squares of the changes that stand clear of the noise.
struct SumClearChanges {
  using Result = Sum;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Sum& total) const {
    for (Index t = j; t < lines * output_count; t += output_count) {
      if (std::abs(change[t]) > 4 * noise[j]) total.value += change[t] * change[t];
    }
  }

  const double* change;
  const double* noise;
  Index lines;
  Index output_count;
};

/// The squares of the moves, each cut to `longest`.
struct SumMoves {
  using Result = Sum;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Sum& total) const {
    for (Index t = i; t < lines * input_size; t += input_size) {
      const double move = std::min(std::abs(moves[t]), longest);
      total.value += move * move;
    }
  }

  const double* moves;
  double longest;
  Index lines;
  Index input_size;
};

/// Raises each element's figure to the effect of rounding the output at the same position.
struct RaiseOutputRounding {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    if (upstream[i] == 0) return;
    const double weighted = std::abs(upstream[i]) * std::max(std::abs(outputs[i]), smallest_normal);
    rounding[i] = std::max(rounding[i], 2 * weighted / length);
  }

  const double* upstream;
  const double* outputs;
  double smallest_normal;
  double length;
  double* rounding;
};

}  // namespace gradcheck::detail::pass
