// Picks the elements that are worth keeping, when the truth is known for all. Private.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <gradcheck/engine/passes/budget.hpp>
#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

/// Of each kind of element. It gives the bias test all the power that it can use.
inline constexpr Index kKeptElements = Index{1} << 16;

/// The elements that are kept whatever their values: all of a small input, or about that many.
class KeptSample {
 public:
  explicit KeptSample(const Subject& subject)
      : random_(subject.random.stream("sample")),
        share_(static_cast<double>(kKeptElements) / static_cast<double>(subject.variable.size())) {}

  bool has(Index element) const { return random_.uniform(element) < share_; }

 private:
  Random random_;
  double share_;
};

/// Gives, in order, the elements that `must_keep`, those of a rare kind, and a sample of the rest.
/// `measured_at` takes a position. Both functions are called on several threads.
template <class MeasuredAt, class MustKeep>
std::vector<Measured> thin_out(const Subject& subject, const MeasuredAt& measured_at,
                               const MustKeep& must_keep) {
  enum Kind : std::uint8_t { kDropped, kKept, kLost, kLarge, kExcused, kKinds };
  const Index size = subject.variable.size();
  const KeptSample sample(subject);
  const double typical = subject.model.scale().typical;
  const double relative_budget = subject.model.relative_budget();
  const auto kind_of = [&](const Measured& measured) {
    if (sample.has(measured.element) || must_keep(measured)) return kKept;
    const double magnitude = std::abs(measured.truth.value);
    if (measured.kernel == 0 && magnitude > 0x1p-18 * typical) return kLost;
    if (magnitude > 16 * typical) return kLarge;
    const double error = std::abs(measured.kernel - measured.truth.value);
    return error > relative_budget * detail::reference_size(typical, magnitude) ? kExcused
                                                                                : kDropped;
  };
  std::vector<Kind> kinds(size);
  parallel_ranges(size, subject.executor().threads(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) kinds[i] = kind_of(measured_at(i));
  });

  std::vector<Measured> elements;
  elements.reserve(size - std::ranges::count(kinds, kDropped));
  std::array<Index, kKinds> counts{};
  for (Index i = 0; i < size; ++i) {
    if (kinds[i] == kKept || (kinds[i] != kDropped && counts[kinds[i]]++ < kKeptElements))
      elements.push_back(measured_at(i));
  }
  return elements;
}

}  // namespace gradcheck::detail
