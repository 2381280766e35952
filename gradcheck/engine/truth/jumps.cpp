#include <algorithm>
#include <cmath>

#include <gradcheck/engine/noise/scale.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/jumps.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kMostLooks = 12;
constexpr double kDistance = 0x1p-20;
// The slope a little way off differs by the curvature.
constexpr double kAgreement = 0x1p-12;

struct Jump {
  Measured measured;
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
};

bool is_huge(const Measured& measured, double usual) {
  return std::abs(measured.truth.value) > 0x1p16 * std::max(std::abs(measured.kernel), usual);
}

// Across a jump, a difference is as large as the step is short. So is its error, unless the jump is
// symmetric, as that of sign is.
bool is_rough(const Measured& measured, double usual) {
  const Estimate& truth = measured.truth;
  if (truth.kink || (truth.term_count == 0 && std::isfinite(truth.error))) return false;
  return !(truth.error <= std::max(std::abs(truth.value), truth.terms) / 64) ||
         is_huge(measured, usual);
}

}  // namespace

void accept_jumps(const Subject& subject, ElementTruths& truths) {
  const double usual = scale_of_zero_gradient(subject.oracle, subject.input);
  const DeviceArray<double> kernel = subject.kernel.on_host();
  const DeviceArray<double> roundings = subject.model.scale().output_rounding.on_host();
  std::vector<Jump> open;
  for (Index i = 0; i < truths.size(); ++i) {
    const Measured measured{i, kernel.data()[i], truths[i],
                            roundings.size() == 0 ? 0 : roundings.data()[i]};
    if (is_rough(measured, usual)) open.push_back({measured});
  }
  if (open.empty()) return;
  std::vector<double> terms(truths.size());
  for (Index i = 0; i < truths.size(); ++i) terms[i] = truths[i].terms;
  for (const Jump& jump : open) terms[jump.measured.element] = NAN;
  double typical = typical_magnitude(terms);
  if (typical == 0) typical = usual;
  std::erase_if(open, [&](const Jump& jump) {
    return jump.measured.truth.error < typical / 4 && !is_huge(jump.measured, usual);
  });
  ErrorModel model = subject.model;
  model.set_typical(typical);
  Oracle& oracle = subject.oracle;
  for (Index look = 0; look < kMostLooks && !open.empty(); ++look) {
    std::vector<Index> positions(open.size());
    std::ranges::transform(open, positions.begin(),
                           [](const Jump& each) { return each.measured.element; });
    const Packing packing = Packing::of_elements(subject, positions);
    if (oracle.budget().remaining() < 16 * packing.probes().count()) return;
    const Estimates slopes = packing.per_element(
        subject,
        subject.differentiator.measure_around(nearby_point(oracle.problem(), kDistance, look),
                                              packing.probes(), {typical, kAgreement / 4}));

    std::vector<Jump> still_open;
    for (std::size_t i = 0; i < open.size(); ++i) {
      auto [measured, lowest, highest] = open[i];
      const double size = std::max(typical, std::abs(measured.kernel));
      // Beside a pole, the slopes would span any value.
      if (!(slopes[i].error < size / 16 && std::abs(slopes[i].value) < 64 * size)) continue;
      lowest = std::min(lowest, slopes[i].value);
      highest = std::max(highest, slopes[i].value);
      Measured beside = measured;
      beside.truth = slopes[i];
      beside.truth.value = std::clamp(measured.kernel, lowest, highest);
      beside.truth.error += kAgreement * size;
      beside.truth.kink = true;
      if (beside.budget_used(subject.with_model(model).budget(beside).passing) <= 1) {
        truths.set(measured.element, beside.truth);
      } else {
        still_open.push_back({measured, lowest, highest});
      }
    }
    open = std::move(still_open);
  }
}

}  // namespace gradcheck::detail
