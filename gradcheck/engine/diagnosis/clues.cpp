#include <gradcheck/engine/diagnosis/clues.hpp>
#include <gradcheck/engine/truth/thinning.hpp>

namespace gradcheck::detail {

std::optional<Known> known_from(const Subject& subject, const Measured& measured, bool is_sampled) {
  const Estimate& truth = measured.truth;
  if (truth.kink || !std::isfinite(truth.error)) return std::nullopt;
  const double allowed = subject.budget(measured).failing + truth.error;
  return Known{
      measured.element,
      measured.kernel,
      truth.value,
      std::max(allowed, std::numeric_limits<double>::min()),
      is_sampled,
      std::abs(truth.value) > std::max(4 * truth.error, subject.model.rule().smallest_normal)};
}

Clues Clues::of(const Subject& subject, const Screening& screening) {
  Clues clues{.is_by_element = screening.is_by_element(),
              .splits = subject.blocks.structure().splits,
              .is_in_real = subject.differentiator.is_always_real()};
  const KeptSample sample(subject);
  for (const Measured& measured : screening.elements) {
    const bool is_sampled = clues.is_by_element && sample.has(measured.element);
    if (const auto known = known_from(subject, measured, is_sampled)) clues.known.push_back(*known);
  }
  return clues;
}

}  // namespace gradcheck::detail
