#include <algorithm>
#include <cmath>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/certified.hpp>
#include <gradcheck/engine/truth/descent.hpp>
#include <gradcheck/engine/truth/packing.hpp>
#include <gradcheck/engine/truth/survey_line.hpp>
#include <gradcheck/engine/truth/thinning.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kGroups = 4;

struct Certificate {
  double typical;
  /// The most that a typical element of the f64 gradient can be off by.
  double error;
};

// Probes take other steps in each block, and can miss that one block reaches into another. The
// survey moved them all at once.
bool fits_line(const Subject& subject, const std::vector<double>& gradient) {
  const HostSurveyLine line(subject);
  const double typical_change =
      subject.survey.spacing * subject.variable.coordinates.typical * subject.model.scale().typical;
  for (Index block = 0; block < subject.blocks.count(); ++block) {
    const Reading reading = line.read(block, gradient.data());
    const Estimate& truth = reading.truth;
    const double size = truth.terms * std::sqrt(static_cast<double>(truth.term_count));
    if (!(std::abs(reading.residual()) <= 8 * truth.error + 0x1p-16 * (size + typical_change)))
      return false;
  }
  return true;
}

bool is_usable(const std::vector<double>& gradient) {
  return !gradient.empty() &&
         std::ranges::all_of(gradient, [](double value) { return std::isfinite(value); });
}

// With the f64 gradient in the kernel's place, and differences to match.
Subject in_f64(const Subject& subject, const DeviceArray<double>& gradient) {
  const double members = static_cast<double>(subject.blocks.size()) / kGroups;
  return subject.with_kernel(gradient, std::min(1 / std::max(32.0, 4 * std::sqrt(members)),
                                                kCertifiedAccuracy / subject.accuracy().relative));
}

std::optional<Certificate> certify(const Subject& subject, const std::vector<double>& gradient) {
  if (!is_usable(gradient) || !fits_line(subject, gradient)) return std::nullopt;
  const DeviceArray<double> wide = subject.executor().upload(gradient);
  const Screening groups =
      screen_groups(in_f64(subject, wide), std::min(kGroups, subject.blocks.size()));
  if (groups.kink_count() > 0) return std::nullopt;
  Certificate certificate{groups.typical_terms(subject.with_kernel(wide)), 0};
  if (certificate.typical == 0) return std::nullopt;  // No slope stood clear of its error.
  for (const Reading& reading : groups.readings) {
    const double length = reading.reference_size(certificate.typical);
    const double error =
        (std::abs(reading.residual()) + reading.truth.error) * certificate.typical / length;
    if (!(error <= certificate.typical * subject.model.relative_budget() / 4)) return std::nullopt;
    if (std::abs(reading.residual()) > 2 * reading.truth.error + 16 * kCertifiedAccuracy * length)
      return std::nullopt;
    certificate.error = std::max(certificate.error, error);
  }
  return certificate;
}

// A group's terms do not show how heavy the tails are, as a cross-entropy's. The elements do,
// though they are smaller than their terms where those cancel.
double without_tails(const Subject& subject, double of_groups,
                     const std::vector<double>& gradient) {
  const double rms = root_mean_square(gradient);
  const double bulk = subject.bulk_share() * bulk_magnitude(gradient);
  return bulk < rms ? std::min(of_groups, bulk * std::max(1.0, of_groups / rms)) : of_groups;
}

// With random signs upstream, an element's mean square is the sum of the squares of its terms.
std::vector<double> term_sizes(const Subject& subject) {
  constexpr Index kDraws = 16;
  const double typical = subject.model.scale().typical;
  std::vector<double> sizes(subject.variable.size());
  for (Index draw = 1; draw <= kDraws; ++draw) {
    const std::vector<double> gradient = subject.candidate.in_f64(draw, {});
    for (std::size_t i = 0; i < gradient.size(); ++i)
      sizes[i] += std::pow(gradient[i] / typical, 2) / kDraws;
  }
  for (double& size : sizes) size = std::isfinite(size) ? typical * std::sqrt(size) : 0;
  return sizes;
}

// Per element: how far it moves when the inputs move by a small part of themselves, divided by
// that.
std::vector<double> sensitivities_of(const Subject& subject, const std::vector<double>& truth) {
  std::vector<double> sensitivities(truth.size());
  if (std::ranges::any_of(subject.oracle.problem().inputs, &Variable::is_constrained))
    return sensitivities;
  for (const Index draw : {1, 2}) {
    HostPoint point;
    for (const auto& values : subject.oracle.shifted_point(kSensitivityShift, draw))
      point.push_back(values.download());
    const std::vector<double> moved = subject.candidate.in_f64(0, point);
    for (std::size_t i = 0; i < moved.size(); ++i) {
      const double drift = std::abs(moved[i] - truth[i]);
      // A change of a good part of the element is a kink that was crossed.
      if (drift < std::max(std::abs(truth[i]), subject.model.scale().typical) / 16)
        sensitivities[i] = std::max(sensitivities[i], drift / kSensitivityShift);
    }
  }
  return sensitivities;
}

/// Compares every element with the certified gradient.
class TruthScreening {
 public:
  TruthScreening(const Subject& subject, std::vector<double> truth, double error)
      : subject_(subject),
        kernel_(subject.kernel.on_host()),
        roundings_(subject.model.scale().output_rounding.on_host()),
        truth_(std::move(truth)),
        error_(error) {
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
    if (std::ssize(suspects) > Fault::kListed) {
      sensitivities_ = sensitivities_of(subject_, truth_);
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
    Measured element{i,
                     kernel_.data()[i],
                     {truth_[i], error_, terms_.empty() ? 0 : terms_[i], term_count_},
                     roundings_.size() == 0 ? 0 : roundings_.data()[i]};
    if (!sensitivities_.empty() && element.budget_used(subject_.budget(element).passing) > 1) {
      const Budget wider = subject_.budget(element, sensitivities_[i]);
      if (element.budget_used(wider.passing) <= 1) subject_.allow(element, wider);
    }
    return element;
  }

  // Each with the budgets that it uses.
  std::vector<std::pair<double, Index>> find_suspects() const {
    std::vector<std::pair<double, Index>> suspects;
    for (Index i = 0; i < std::ssize(truth_); ++i) {
      const Measured element = measured(i);
      const double used = element.budget_used(subject_.budget(element).passing);
      if (used > 1) suspects.emplace_back(used, i);
    }
    return suspects;
  }

  const Subject& subject_;
  DeviceArray<double> kernel_;
  DeviceArray<double> roundings_;
  std::vector<double> truth_;
  double error_;
  Index term_count_;
  std::vector<double> terms_;
  std::vector<double> sensitivities_;
};

}  // namespace

std::optional<Screening> screen_by_f64_backward(const Subject& subject) {
  std::vector<double> gradient = subject.candidate.in_f64(0, {});
  const std::optional<Certificate> certificate = certify(subject, gradient);
  if (!certificate) return std::nullopt;
  subject.model.set_typical(without_tails(subject, certificate->typical, gradient));
  return TruthScreening(subject, std::move(gradient), certificate->error).screening();
}

std::vector<Measured> where_f64_backward_errs(const Subject& subject) {
  std::vector<double> gradient = subject.candidate.in_f64(0, {});
  if (!is_usable(gradient)) return {};
  const DeviceArray<double> wide = subject.executor().upload(std::move(gradient));
  Screening groups = screen_groups(in_f64(subject, wide), std::min(kGroups, subject.blocks.size()));
  if (groups.kink_count() > 0) return {};
  descend(in_f64(subject, wide), groups);
  const DeviceArray<double> kernel = subject.kernel.on_host();
  for (Measured& measured : groups.elements) measured.kernel = kernel.data()[measured.element];
  return std::move(groups.elements);
}

}  // namespace gradcheck::detail
