#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

struct Magnitudes {
  Magnitudes(const Column& values, bool with_zeros, double lowest = -HUGE_VAL)
      : array(values.executor.make(values.size)),
        count(values.executor
                  .reduce(values.size,
                          pass::TakeMagnitudes{values.data, with_zeros, lowest, array.data()})
                  .count) {}

  double quantile(double fraction) const {
    if (count == 0) return 0;
    return array.executor().select(array, std::lround(fraction * static_cast<double>(count - 1)));
  }
  std::vector<Octave> octaves() const { return array.executor().octaves(array, count); }

  DeviceArray<double> array;
  Index count;
};

double largest_magnitude(const Column& values) {
  return values.executor.reduce(values.size, pass::SumSquares{values.data, 1}).largest;
}

// The octave at which the weights, added from the lowest up, pass `share` of their total.
template <class Weight>
int octave_at(const std::vector<Octave>& octaves, double share, const Weight& weight) {
  double total = 0;
  for (const Octave& octave : octaves) total += weight(octave);
  double left = share * total;
  for (const Octave& octave : octaves) {
    left -= weight(octave);
    if (left < 0) return octave.exponent;
  }
  return octaves.back().exponent;
}

}  // namespace

DeviceArray<double> nonzero_magnitudes(const Column& values, double lowest) {
  return Magnitudes(values, false, lowest).array;
}

double root_mean_square(const Column& values) {
  const double largest = largest_magnitude(values);
  if (largest == 0) return 0;
  const pass::Total squares =
      values.executor.reduce(values.size, pass::SumSquares{values.data, largest});
  return largest * std::sqrt(squares.sum / static_cast<double>(squares.count));
}

double quantile(const Column& values, double fraction) {
  return fraction == 1 ? largest_magnitude(values) : Magnitudes(values, true).quantile(fraction);
}

double median_of_nonzero(const Column& values) { return Magnitudes(values, false).quantile(0.5); }

std::vector<Octave> octaves_of(const Column& values) { return Magnitudes(values, true).octaves(); }

double bulk_magnitude(const Column& values) {
  constexpr int kWideSpread = 12;  // Octaves between the quartiles.
  constexpr double kNegligibleShare = 0x1p-13;
  const Magnitudes nonzero(values, false);
  if (nonzero.count == 0) return 0;
  const double bulk = 16 * nonzero.quantile(0.5);
  const std::vector<Octave> octaves = nonzero.octaves();
  const auto count = [](const Octave& octave) { return static_cast<double>(octave.count); };
  if (octave_at(octaves, 0.75, count) - octave_at(octaves, 0.25, count) < kWideSpread) return bulk;
  const auto sum = [&](const Octave& octave) {
    return std::ldexp(count(octave) / static_cast<double>(nonzero.count), octave.exponent);
  };
  return std::max(bulk, std::ldexp(1.0, octave_at(octaves, kNegligibleShare, sum)));
}

double typical_magnitude(const Column& values) {
  return std::min(root_mean_square(values), bulk_magnitude(values));
}

}  // namespace gradcheck::detail
