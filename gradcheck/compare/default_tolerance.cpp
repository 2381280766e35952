#include <algorithm>
#include <array>
#include <cmath>
#include <complex>

#include <gradcheck/compare/decoder.hpp>
#include <gradcheck/compare/default_tolerance.hpp>
#include <gradcheck/core/format.hpp>
#include <gradcheck/core/random.hpp>

namespace gradcheck::detail {
namespace {

struct Closeness {
  double rtol;
  /// As a share of a typical expected value, for what is left where terms cancel.
  double atol_share;
  /// What underflow may cost.
  double least_atol;
};

// f64 and f32 allow for long sums in another order. 16-bit values may be neighbours, and 8-bit ones
// must be correctly rounded, since neighbours are too far apart.
Closeness closeness_of(StoredDType dtype) {
  const Format& format = format_of(dtype);
  const double unit = format.limits.unit_roundoff;
  if (unit == kF64Unit) return {1e-9, 1e-10, 0};
  if (!format.is_narrow()) return {1e-4, 1e-5, format.smallest_step()};
  if (format.bits == 16) return {2 * unit, 2 * unit, format.smallest_step()};
  // A tie just above a power of two is the furthest from its nearest value, and 1% parts it from
  // the next.
  return {1.01 * unit / (1 + unit), 0, format.smallest_step() / 2};
}

using Value = std::complex<double>;
constexpr Index kSampled = 1024;

/// The finite values that are not zero: an even sample, or the first ones of a sparse tensor.
std::vector<Value> sample_of(const StoredTensor& tensor) {
  constexpr Index kFewest = 64;
  const Decoder<Value> decode = decoder_of<Value>(tensor.dtype);
  std::vector<std::byte> scratch;
  std::vector<Value> sample;
  std::vector<Value> values(kSampled);
  const auto take = [&](Index begin, Index count) {
    decode(tensor.elements(begin, count, scratch), count, values.data());
    std::copy_if(values.begin(), values.begin() + count, std::back_inserter(sample),
                 [](Value value) { return value != 0.0 && std::isfinite(std::abs(value)); });
  };
  const Index size = tensor.shape.size();
  for (const Index position : even_sample(size, kSampled)) take(position, 1);
  if (std::ssize(sample) >= kFewest) return sample;
  sample.clear();
  for (Index begin = 0; begin < size && std::ssize(sample) < kSampled; begin += kSampled)
    take(begin, std::min(kSampled, size - begin));
  return sample;
}

/// In rising order, and without a mask's fill, which is large and of one sign, or is repeated.
std::vector<double> typical_sizes(const std::vector<Value>& sample) {
  constexpr double kLeastFill = 1000;
  std::vector<double> sizes;
  std::vector<double> large_positive;
  std::vector<double> large_negative;
  for (const Value value : sample) {
    const double size = std::abs(value);
    (size < kLeastFill  ? sizes
     : value.real() > 0 ? large_positive
                        : large_negative)
        .push_back(size);
  }
  const std::vector<double>& rarer =
      large_positive.size() < large_negative.size() ? large_positive : large_negative;
  sizes.insert(sizes.end(), rarer.begin(), rarer.end());
  std::ranges::sort(sizes);
  if (!sizes.empty()) sizes.erase(std::ranges::lower_bound(sizes, sizes.back()) + 1, sizes.end());
  return sizes;
}

}  // namespace

Tolerance completed(Tolerance given, StoredDType actual, const StoredTensor& expected) {
  const Closeness ours = closeness_of(actual);
  const Closeness theirs = closeness_of(expected.dtype);
  if (!given.rtol) given.rtol = std::max(ours.rtol, theirs.rtol);
  if (given.atol) return given;
  const std::vector<Value> sample = sample_of(expected);
  given.atol = 0;
  if (const std::vector<double> sizes = typical_sizes(sample); !sizes.empty()) {
    // Where many values are far below the median, they must not all be close to zero.
    const std::size_t last = sizes.size() - 1;
    given.atol = std::min(std::max(ours.atol_share, theirs.atol_share) * sizes[last / 2],
                          sizes[last / 10] / 16);
  }
  // A tensor that is lost whole to underflow is not close.
  const double least = std::max(ours.least_atol, theirs.least_atol);
  if (std::ranges::any_of(sample, [&](Value value) { return std::abs(value) > least; }))
    given.atol = std::max(*given.atol, least);
  return given;
}

}  // namespace gradcheck::detail
