// Counter-based random numbers.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck {

/// A value depends only on the seed, the stream and its counter: not on the order of the draws,
/// the number of threads or the machine's maths library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : key_(mix(seed)) {}

  /// An independent generator.
  Random stream(std::string_view name) const;
  Random stream(Index number) const { return Random(~bits(number)); }

  GRADCHECK_HOST_DEVICE std::uint64_t bits(Index counter) const {
    return mix(key_ ^ mix(static_cast<std::uint64_t>(counter)));
  }
  /// In [0, 1).
  GRADCHECK_HOST_DEVICE double uniform(Index counter) const {
    return static_cast<double>(bits(counter) >> 11U) * 0x1p-53;
  }
  /// -1 or 1. Independent of uniform() at the same counter.
  GRADCHECK_HOST_DEVICE double sign(Index counter) const {
    return 2 * static_cast<int>(bits(counter) & 1U) - 1;
  }
  /// In [0, bound).
  Index below(Index bound, Index counter) const;
  /// Close to standard normal, and inside (-6, 6).
  double normal(Index counter) const;
  /// The numbers 0 to size - 1 in random order.
  std::vector<Index> permutation(Index size) const;

 private:
  // One step of SplitMix64.
  GRADCHECK_HOST_DEVICE static std::uint64_t mix(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31U);
  }

  std::uint64_t key_;
};

namespace detail {
/// Up to `most` of the positions below `size`: one at random from each of equal stretches, since a
/// fixed step could miss a column.
std::vector<Index> even_sample(Index size, Index most);
}  // namespace detail

}  // namespace gradcheck
