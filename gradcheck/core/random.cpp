#include <algorithm>
#include <numeric>
#include <utility>

#include <gradcheck/core/error.hpp>
#include <gradcheck/core/random.hpp>

namespace gradcheck {

Random Random::stream(std::string_view name) const {
  Random random = *this;
  for (const unsigned char letter : name) random = random.stream(letter);
  return random;
}

Index Random::below(Index bound, Index counter) const {
  if (bound <= 0) throw Error("cannot draw an index from an empty range");
  return static_cast<Index>(bits(counter) % static_cast<std::uint64_t>(bound));
}

// The sum of twelve uniform values needs no logarithm, whose last bit differs between libraries.
double Random::normal(Index counter) const {
  std::uint64_t word = bits(counter);
  const double fraction = static_cast<double>(word >> 11U) * 0x1p-53;
  Index sum = 0;
  for (int draw = 0; draw < 3; ++draw) {
    word = mix(word);
    for (unsigned shift = 0; shift < 64; shift += 16) {
      sum += static_cast<Index>((word >> shift) & 0xffffU);
    }
  }
  constexpr Index kMean = Index{6} * 0xffff;
  return (static_cast<double>(sum - kMean) + (fraction - 0.5)) * 0x1p-16;
}

std::vector<Index> Random::permutation(Index size) const {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = size - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, i)]);
  return order;
}

std::vector<Index> detail::even_sample(Index size, Index most) {
  const Index count = std::min(size, most);
  const auto start = [&](Index i) { return size / count * i + size % count * i / count; };
  const Random random(0);
  std::vector<Index> positions(count);
  for (Index i = 0; i < count; ++i)
    positions[i] = start(i) + random.below(start(i + 1) - start(i), i);
  return positions;
}

}  // namespace gradcheck
