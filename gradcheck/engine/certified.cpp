#include <algorithm>
#include <cmath>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/certified.hpp>
#include <gradcheck/engine/packing.hpp>
#include <gradcheck/engine/thinning.hpp>
#include <gradcheck/engine/transect.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kGroups = 4;
// The f64 backward is held to f32's rounding even for a 16-bit kernel, whose faults it may share.
constexpr double kFinest = 0x1p-24;

struct Certificate {
  double typical;
  /// The most that a typical element of the f64 gradient can be off by.
  double error;
};

// Probes take other steps in each block, and can miss that one block reaches into another. The
// survey moved them all at once.
bool fits_transect(const Subject& subject, const std::vector<double>& gradient) {
  const HostTransect transect(subject);
  const double typical_change =
      subject.survey.spacing * subject.variable.coordinates.typical * subject.model.scale().typical;
  for (Index block = 0; block < subject.blocks.count(); ++block) {
    const Reading reading = transect.read(block, gradient.data());
    const Estimate& truth = reading.truth;
    const double size = truth.terms * std::sqrt(static_cast<double>(truth.term_count));
    if (!(std::abs(reading.residual()) <= 8 * truth.error + 0x1p-16 * (size + typical_change)))
      return false;
  }
  return true;
}

std::optional<Certificate> certify(const Subject& subject, const std::vector<double>& gradient) {
  if (!std::ranges::all_of(gradient, [](double value) { return std::isfinite(value); }))
    return std::nullopt;
  if (!fits_transect(subject, gradient)) return std::nullopt;
  const DeviceArray<double> wide = subject.executor().upload(gradient);
  const double members = static_cast<double>(subject.blocks.size()) / kGroups;
  const double fineness =
      std::min(1 / std::max(32.0, 4 * std::sqrt(members)), kFinest / subject.accuracy().relative);
  const Screening groups =
      screen_groups(subject.with_kernel(wide, fineness), std::min(kGroups, subject.blocks.size()));
  if (groups.kink_count() > 0) return std::nullopt;
  Certificate certificate{groups.typical_terms(subject.with_kernel(wide)), 0};
  for (const Reading& reading : groups.readings) {
    const double length = reading.yardstick(certificate.typical);
    const double error =
        (std::abs(reading.residual()) + reading.truth.error) * certificate.typical / length;
    if (!(error <= certificate.typical * subject.model.relative_budget() / 4)) return std::nullopt;
    if (std::abs(reading.residual()) > 2 * reading.truth.error + 16 * kFinest * length)
      return std::nullopt;
    certificate.error = std::max(certificate.error, error);
  }
  return certificate;
}

// With random signs upstream, an element's mean square is the sum of the squares of its terms.
std::vector<double> term_sizes(const Subject& subject) {
  constexpr Index kDraws = 16;
  const double typical = subject.model.scale().typical;
  std::vector<double> sizes(subject.variable.size());
  for (Index draw = 1; draw <= kDraws; ++draw) {
    const std::vector<double> gradient = subject.candidate.in_f64(draw);
    for (std::size_t i = 0; i < gradient.size(); ++i)
      sizes[i] += std::pow(gradient[i] / typical, 2) / kDraws;
  }
  for (double& size : sizes) size = std::isfinite(size) ? typical * std::sqrt(size) : 0;
  return sizes;
}

/// Compares every element with the certified gradient.
class TruthScreening {
 public:
  TruthScreening(const Subject& subject, std::vector<double> truth, double error)
      : subject_(subject), truth_(std::move(truth)), error_(error) {
    const auto magnitude = [](double value) { return std::abs(value); };
    const Index largest = std::ranges::max_element(truth_, {}, magnitude) - truth_.begin();
    term_count_ =
        measure_elements(subject, {&largest, 1}, subject.accuracy()).front().truth.term_count;
  }

  Screening screening() {
    std::vector<std::pair<double, Index>> suspects = find_suspects();
    // Differences settle a few suspects for less than the calls would cost.
    if (std::ssize(suspects) > Fault::kListed) {
      terms_ = term_sizes(subject_);
      suspects = find_suspects();
    }
    Screening screening{Screening::Cover::Certified};
    screening.has_every_suspect = std::ssize(suspects) <= kKeptElements;
    if (!screening.has_every_suspect) {
      std::ranges::nth_element(suspects, suspects.begin() + kKeptElements, std::greater());
      suspects.resize(kKeptElements);
    }
    std::vector<bool> is_suspect(truth_.size());
    for (const auto& suspect : suspects) is_suspect[suspect.second] = true;
    screening.elements = thin_out(
        subject_, [&](Index i) { return measured(i); },
        [&](const Measured& each) -> bool { return is_suspect[each.element]; });
    return screening;
  }

 private:
  Measured measured(Index i) const {
    return {i,
            subject_.kernel.data()[i],
            {truth_[i], error_, terms_.empty() ? 0 : terms_[i], term_count_},
            subject_.model.rule().output_rounding(i)};
  }

  // Each with the budgets that it uses.
  std::vector<std::pair<double, Index>> find_suspects() const {
    std::vector<std::pair<double, Index>> suspects;
    for (Index i = 0; i < std::ssize(truth_); ++i) {
      const Measured element = measured(i);
      const double used = element.budget_used(subject_.budget(element).conclusive);
      if (used > 1) suspects.emplace_back(used, i);
    }
    return suspects;
  }

  const Subject& subject_;
  std::vector<double> truth_;
  double error_;
  Index term_count_;
  std::vector<double> terms_;
};

}  // namespace

std::optional<Screening> screen_by_f64_backward(const Subject& subject) {
  std::vector<double> gradient = subject.candidate.in_f64(0);
  if (gradient.empty()) return std::nullopt;
  const std::optional<Certificate> certificate = certify(subject, gradient);
  if (!certificate) return std::nullopt;
  subject.model.set_typical(certificate->typical);
  return TruthScreening(subject, std::move(gradient), certificate->error).screening();
}

}  // namespace gradcheck::detail
