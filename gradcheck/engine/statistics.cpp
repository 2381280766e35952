#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// A quantile of this many values is within about 1% of its rank.
constexpr Index kSampleSize = Index{1} << 14;

struct Magnitudes {
  Magnitudes(const Column& values, bool with_zeros, double lowest = -HUGE_VAL, Index stride = 1)
      : array(values.executor.make(values.size / stride)),
        count(values.executor
                  .reduce(array.size(), pass::TakeMagnitudes{values.data, stride, with_zeros,
                                                             lowest, array.data()})
                  .count) {}

  /// Some of them, if they are many.
  static Magnitudes sample(const Column& values, bool with_zeros) {
    if (values.size >= 4 * kSampleSize) {
      Magnitudes some(values, with_zeros, -HUGE_VAL, values.size / kSampleSize);
      if (some.count >= kSampleSize / 8) return some;
    }
    return {values, with_zeros};
  }

  double quantile(double fraction) const {
    if (count == 0) return 0;
    return array.executor().select(array, std::lround(fraction * static_cast<double>(count - 1)));
  }
  std::vector<Octave> octaves() const { return array.executor().octaves(array, count); }

  DeviceArray<double> array;
  Index count;
};

double largest_of(const Column& values) {
  return values.executor.reduce(values.size, pass::SumSquares{values.data}).largest;
}

pass::Total inspect(const ConstTensorView& tensor) {
  if (!is_float(tensor.dtype())) return {.count = tensor.size()};
  try {
    return Executor(tensor.device(), 0)
        .reduce(tensor.size(), pass::Inspect{{tensor.raw(), tensor.dtype(), nullptr}});
  } catch (const DeviceOutOfMemory&) {
    return inspect(to_host(tensor));
  }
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

bool are_finite(std::span<const ConstTensorView> tensors) {
  return std::ranges::all_of(tensors, [](const ConstTensorView& tensor) {
    return inspect(tensor).count == tensor.size();
  });
}

double largest_magnitude(std::span<const ConstTensorView> tensors) {
  double largest = 0;
  for (const ConstTensorView& tensor : tensors)
    largest = std::max(largest, inspect(tensor).largest);
  return largest;
}

double largest_magnitude(const std::vector<Tensor>& tensors) {
  return largest_magnitude(std::vector<ConstTensorView>(tensors.begin(), tensors.end()));
}

DeviceArray<double> nonzero_magnitudes(const Column& values, double lowest) {
  return Magnitudes(values, false, lowest).array;
}

Index position_of_largest(const Column& values) {
  return values.executor.reduce(values.size, pass::FindMagnitude{values.data, largest_of(values)})
      .first;
}

double root_mean_square(const Column& values) {
  pass::Total squares = values.executor.reduce(values.size, pass::SumSquares{values.data});
  if (squares.largest == 0) return 0;
  // Past this, squares overflow or underflow.
  constexpr double kExtreme = 0x1p450;
  double factor = 1;
  if (squares.largest > kExtreme || squares.largest < 1 / kExtreme) {
    factor = squares.largest > 1 ? 0x1p-600 : 0x1p600;
    squares = values.executor.reduce(values.size, pass::SumSquares{values.data, factor});
  }
  return std::sqrt(squares.sum / static_cast<double>(squares.count)) / factor;
}

double quantile(const Column& values, double fraction) {
  return fraction == 1 ? largest_of(values) : Magnitudes::sample(values, true).quantile(fraction);
}

double quantile_of_nonzero(const Column& values, double fraction) {
  return Magnitudes::sample(values, false).quantile(fraction);
}

double median_of_nonzero(const Column& values) { return quantile_of_nonzero(values, 0.5); }

std::vector<Octave> octaves_of(const Column& values) { return Magnitudes(values, true).octaves(); }

double bulk_magnitude(const Column& values) {
  constexpr int kWideSpread = 12;  // Octaves between the quartiles.
  constexpr double kNegligibleShare = 0x1p-13;
  const Magnitudes some = Magnitudes::sample(values, false);
  if (some.count == 0) return 0;
  const double bulk = 16 * some.quantile(0.5);
  if (octave_of(some.quantile(0.75)) - octave_of(some.quantile(0.25)) < kWideSpread) return bulk;
  const Magnitudes all(values, false);
  const auto sum = [&](const Octave& octave) {
    return std::ldexp(static_cast<double>(octave.count) / static_cast<double>(all.count),
                      octave.exponent);
  };
  return std::max(bulk, std::ldexp(1.0, octave_at(all.octaves(), kNegligibleShare, sum)));
}

double typical_magnitude(const Column& values) {
  return std::min(root_mean_square(values), bulk_magnitude(values));
}

double size_beside_masks(const Column& values, double size) {
  return std::min(size, 256 * quantile_of_nonzero(values, 1.0 / 64));
}

double largest_ordinary(const Column& budgets) {
  return std::min(quantile(budgets, 1), 2 * quantile(budgets, 0.9));
}

}  // namespace gradcheck::detail
