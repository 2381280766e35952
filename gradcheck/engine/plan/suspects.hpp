// Settles the elements that look wrong. Only one that stays wrong when it is measured again, with
// care and alone, is blamed on the kernel. Private.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

struct Settlement {
  /// The worst confirmed elements. The kernel is wrong if there are any.
  std::vector<WrongElement> confirmed;
  /// The suspects that were not cleared, whether they were examined or not.
  Index over_budget = 0;
  /// Why some element could be neither cleared nor blamed, if one could not.
  std::optional<Judgement> doubt;
  /// A second measurement contradicted a first, as one of a group might too.
  bool truth_was_mistaken = false;
  /// Per block: it had a suspect.
  std::vector<bool> had_suspect;
};

/// Improves the estimates of the elements that it examines. Throws WrongBlocks if an element's
/// truth depends on what else moved with it. Before it starts on more suspects than it may have
/// evaluations for, it asks `fails_anyway`, and stops if so.
Settlement settle(const Subject& subject, std::vector<Measured>& elements,
                  const std::function<bool()>& fails_anyway = {});

/// Whether an element lies on a jump or a pole.
bool is_singular_at(const Subject& subject, Index element);

/// Measures elements with care, as many to an evaluation as the blocks allow.
std::vector<Estimate> measure_carefully(const Subject& subject, std::span<const Index> elements);

}  // namespace gradcheck::detail
