// Covers every element with group probes, and descends from the worst groups to single elements.
// Private.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <gradcheck/engine/subject.hpp>
#include <gradcheck/engine/truth/kink_list.hpp>

namespace gradcheck::detail {

/// A weighted sum of gradient elements, by the kernel and in truth.
struct Reading {
  double residual() const { return kernel - truth.value; }

  /// What an error in one member is relative to. Weights have already brought large elements down
  /// to the typical size.
  double reference_size(double typical) const {
    return detail::reference_size(typical, truth.terms / std::max(norm, 1.0));
  }

  Index block = 0;
  double kernel = 0;
  Estimate truth;
  /// The length of the vector of weights.
  double norm = 0;
};

struct Screening {
  enum class Cover : std::uint8_t {
    Exhaustive,  ///< See sweep.hpp. It has no probes.
    Groups,
    Ties,       ///< See tie_screening.hpp.
    Certified,  ///< See certified.hpp. It has no probes.
  };

  /// Whether each element was compared by itself.
  bool is_by_element() const { return cover == Cover::Exhaustive || cover == Cover::Certified; }
  Index kink_count() const;
  /// From the readings: the size of a typical element's terms, or 0 if no term stands clear of its
  /// error.
  double typical_terms(const Subject& subject) const;
  /// Per reading. Each member is taken to sum `term_count` terms, or else as many as its group.
  std::vector<pass::GroupBudget> group_budgets(const Subject& subject,
                                               std::optional<Index> term_count) const;

  Cover cover;
  std::optional<Probes> probes{};
  /// One per direction of the probes.
  std::vector<Reading> readings{};
  /// The groups of one, and the end of each block's descent.
  std::vector<Measured> elements{};
  bool has_every_suspect = false;
  /// The largest error that tied elements could hide between them, relative to a typical element.
  double tie_budget = 0;
  /// The members of the groups of equal values that are left with a kink.
  std::vector<KinkedElement> kinked_members{};
};

/// As many as keep probes times elements within a fixed amount of work. It may be 0.
Index affordable_probes(const Problem& problem, bool is_in_real);

/// Splits each block into `groups` random groups, and measures them all.
Screening screen_groups(const Subject& subject, Index groups);
/// The same, but of large groups only the first of each block, if one of those meets a kink.
Screening screen_groups_up_to_kinks(const Subject& subject, Index groups);

/// Some of those groups, a probe for each.
Probes group_probes(const Subject& subject, const Weighting& weighting, Index groups, Span some);
Weighting random_weighting(const Subject& subject);
DeviceArray<double> random_weights(const Subject& subject);
/// Adds the directions of one element to `singles`, if there is such a list.
std::vector<Reading> read(const Subject& subject, const Probes& probes,
                          std::vector<Measured>* singles = nullptr);

}  // namespace gradcheck::detail
