#include <algorithm>
#include <cmath>

#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/plan/single_group.hpp>
#include <gradcheck/engine/truth/descent.hpp>
#include <gradcheck/engine/truth/survey_line.hpp>

namespace gradcheck::detail {
namespace {

// In budgets: the most that the differences may add to the resolution. Smaller groups would do no
// better, since they move as many outputs.
constexpr double kLargestError = 64;

}  // namespace

// A constraint spreads one wrong element over several, which may cancel within a group.
bool SingleGroups::suit(const Subject& subject) {
  return subject.model.rule().unit == kF64Unit && has_plain_slopes(subject) &&
         !subject.variable.is_constrained;
}

SingleGroups::SingleGroups(const Subject& subject)
    : subject_(subject), screening_(screen_groups(subject, 1)), across_(subject.blocks.count()) {
  const double measured = screening_.typical_terms(subject);
  is_smooth_ = measured > 0 && screening_.kink_count() == 0;
  if (!is_smooth_) return;
  // One sum per block does not show heavy tails, which the first guess allowed for.
  const double typical = std::min(measured, subject.model.scale().typical);
  subject.model.set_typical(typical);

  const HostSurveyLine line(subject);
  const DeviceArray<double> kernel = subject.kernel.on_host();
  const Index per_job = std::max<Index>(1, kRangeLength / subject.blocks.size());
  parallel_for((std::ssize(across_) - 1) / per_job + 1, subject.executor().threads(),
               [&](Index job, int) {
                 for (Index block = job * per_job;
                      block < std::min(std::ssize(across_), (job + 1) * per_job); ++block)
                   across_[block] = line.read(block, kernel.data());
               });

  const double budget = subject.model.relative_budget();
  for (Index block = 0; block < std::ssize(across_); ++block) {
    const Reading& along = screening_.readings[block];
    const Reading& across = across_[block];
    const double length = along.reference_size(typical);
    const double residual = std::abs(along.residual());
    is_smooth_ = is_smooth_ && along.truth.error <= kLargestError * budget * length;
    hidden_ = std::max(hidden_, (residual + along.truth.error) / length);
    budget_used_ = std::max(budget_used_, (residual - along.truth.error) / (budget * length));
    // Two faults may cancel along one direction, but hardly along both.
    if (residual > along.truth.error + budget * typical ||
        std::abs(across.residual()) > 2 * across.truth.error + budget * across.truth.terms)
      off_.push_back(block);
  }
}

std::optional<double> SingleGroups::resolution() const {
  if (!is_smooth_ || !off_.empty()) return std::nullopt;
  return Resolution(subject_, screening_).budget + hidden_;
}

std::optional<Screening> SingleGroups::with_suspects() const {
  if (!is_smooth_ || off_.empty()) return std::nullopt;
  // One wrong element gives two residuals in the ratio of its two weights. If all are wrong, any
  // will do.
  const Blocks& blocks = subject_.blocks;
  const HostSurveyLine line(subject_);
  const DeviceArray<double> weights = screening_.probes->weighting().weights.on_host();
  std::vector<Direction> guesses;
  for (const Index block : off_) {
    const double ratio = across_[block].residual() / screening_.readings[block].residual();
    const auto misfit = [&](Index offset) {
      const Index i = blocks.start(block) + offset;
      return std::abs(line.move(i) / weights.data()[i] - ratio);
    };
    const std::vector<Index>& offsets = blocks.offsets().on_host();
    const Index member = std::ranges::min_element(offsets, {}, misfit) - offsets.begin();
    guesses.push_back({block, member, member + 1});
  }
  Screening screening = screening_;
  read(subject_, screening.probes->with_directions({guesses}), &screening.elements);
  const auto is_suspect = [&](const Measured& measured) {
    return measured.budget_used(subject_.budget(measured).passing) > 1;
  };
  if (std::ranges::none_of(screening.elements, is_suspect)) {
    read(subject_, screening.probes->with_directions({bisect(subject_, screening, off_)}),
         &screening.elements);
  }
  return screening;
}

}  // namespace gradcheck::detail
