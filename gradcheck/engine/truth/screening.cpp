#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {
namespace {

// The host follows each group by itself, wherever the probes run.
void require_host_memory_for(Index directions) {
  constexpr double kBytesPerDirection = 480;
  const double needed = kBytesPerDirection * static_cast<double>(directions);
  if (needed > 0x1p30 && needed > host_memory_limit()) {
    throw Undecidable(
        Reason::TooLarge,
        fmt::format(
            "{} need about {:.3g} GiB of host memory, and there are {:.3g} GiB; use smaller shapes",
            count_of(directions, "group"), needed * 0x1p-30, host_memory_limit() * 0x1p-30));
  }
}

}  // namespace

Weighting random_weighting(const Subject& subject) {
  const Blocks& blocks = subject.blocks;
  const Executor& executor = subject.executor();
  std::vector<Index> order = subject.random.stream("groups").permutation(blocks.size());
  for (Index& member : order) member = blocks.offsets()[member];
  return {{executor, std::move(order)}, random_weights(subject), subject.kernel};
}

Probes group_probes(const Subject& subject, const Weighting& weighting, Index groups, Span some) {
  const Blocks& blocks = subject.blocks;
  require_host_memory_for(some.size * blocks.count());
  std::vector<std::vector<Direction>> probes;
  for (Index p = some.begin; p < some.begin + some.size; ++p) {
    probes.emplace_back().reserve(blocks.count());
    for (Index block = 0; block < blocks.count(); ++block)
      probes.back().push_back(
          {block, p * blocks.size() / groups, (p + 1) * blocks.size() / groups});
  }
  return {blocks, weighting, probes};
}

DeviceArray<double> random_weights(const Subject& subject) {
  const Executor& executor = subject.executor();
  // Steps that are powers of two then move a narrow kernel's inputs exactly.
  const bool is_coarse = subject.oracle.problem().forward.is_coarse();
  const DeviceArray<double> weights = executor.make(subject.variable.size());
  const bool has_fixed_step = subject.differentiator.has_fixed_step();
  executor.for_each(
      weights.size(),
      pass::WeighAtRandom{.orientation = subject.differentiator.orientation(),
                          .random = subject.random.stream("weights"),
                          .rule = subject.model.rule(),
                          .kernel = subject.kernel.data(),
                          .is_unit = is_coarse || (has_fixed_step && subject.blocks.size() == 1),
                          .may_shrink = !has_fixed_step,
                          .weights = weights.data()});
  return weights;
}

std::vector<Reading> read(const Subject& subject, const Probes& probes,
                          std::vector<Measured>* singles) {
  const Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
  const std::vector<pass::Claim> claims =
      probes.sum(pass::SumClaim{probes.weights(), subject.model.rule()});
  std::vector<Reading> readings;
  readings.reserve(claims.size());
  for (Index d = 0; d < probes.direction_count(); ++d) {
    const pass::Claim& claim = claims[d];
    readings.push_back(
        {probes[d].block, claim.weighted_sum, estimates[d], std::sqrt(claim.squared_norm)});
    if (singles == nullptr || probes[d].size() > 1) continue;
    singles->push_back({probes.first_element(d), claim.value, estimates[d].scaled(1 / claim.weight),
                        claim.output_rounding});
  }
  return readings;
}

Index affordable_probes(const Problem& problem, bool is_in_real) {
  constexpr Index kWork = Index{1} << 23;
  constexpr Index kWorkInReal = Index{1} << 16;
  return (is_in_real ? kWorkInReal : kWork) / problem.size();
}

Screening screen_groups(const Subject& subject, Index groups) {
  const Weighting weighting =
      groups > 1 ? random_weighting(subject)
                 : Weighting{subject.blocks.offsets(), random_weights(subject), subject.kernel};
  Screening screening{Screening::Cover::Groups,
                      group_probes(subject, weighting, groups, {0, groups})};
  screening.readings = read(subject, *screening.probes, &screening.elements);
  return screening;
}

Screening screen_groups_up_to_kinks(const Subject& subject, Index groups) {
  // That many elements show the size of a typical one.
  constexpr Index kLargeGroup = 64;
  if (groups == 1 || subject.blocks.size() < kLargeGroup * groups)
    return screen_groups(subject, groups);
  const Weighting weighting = random_weighting(subject);
  Screening screening{Screening::Cover::Groups, group_probes(subject, weighting, groups, {0, 1})};
  screening.readings = read(subject, *screening.probes);
  if (screening.kink_count() > 0) return screening;
  const std::vector<Reading> rest =
      read(subject, group_probes(subject, weighting, groups, {1, groups - 1}));
  screening.readings.insert(screening.readings.end(), rest.begin(), rest.end());
  screening.probes.emplace(group_probes(subject, weighting, groups, {0, groups}));
  return screening;
}

Index Screening::kink_count() const {
  return std::ranges::count_if(readings, [](const Reading& reading) { return reading.truth.kink; });
}

double Screening::typical_terms(const Subject& subject) const {
  std::vector<double> terms;
  terms.reserve(readings.size());
  for (const Reading& reading : readings)
    terms.push_back(reading.truth.clear_terms() / reading.norm);
  // The groups' rms leaves out the large elements, which weigh less, and the survey's is rough. The
  // kernel's only chooses between the two. A group's rms is about twice its median element.
  const double least = root_mean_square(terms);
  // A noisy kernel may hide every change from the survey.
  const bool is_surveyed = subject.model.scale().rms > 0 || !subject.has_noisy_kernel();
  const double rms =
      std::clamp(root_mean_square(subject.kernel), least,
                 is_surveyed ? std::max(least, subject.model.scale().rms) : HUGE_VAL);
  return std::min(rms, subject.bulk_share() * bulk_magnitude(terms) / 2);
}

std::vector<pass::GroupBudget> Screening::group_budgets(const Subject& subject,
                                                        std::optional<Index> term_count) const {
  std::vector<pass::MemberTerms> terms;
  terms.reserve(readings.size());
  for (const Reading& reading : readings) {
    terms.push_back(
        {reading.truth.terms / reading.norm, term_count.value_or(reading.truth.term_count)});
  }
  const auto uploaded = subject.executor().upload(std::move(terms));
  return probes->sum(
      pass::SumGroupBudget{probes->weights(), subject.model.rule(), uploaded.data()});
}

}  // namespace gradcheck::detail
