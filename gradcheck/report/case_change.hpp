// How one case differs from an earlier result for it. Private.
#pragma once

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

/// Nothing if it is as it was, and does not fail. Only the properties that `now` has count.
std::optional<CaseChange> change_of(const Result& was, const Result& now);

/// What a later run is to be compared with, unless that is `now`. It stays `was` while the change
/// is too small to report, so that small ones add up. It keeps the properties that `now` left out.
std::optional<Result> standard_after(const Result& was, const Result& now);

inline bool is_failing(Verdict verdict) { return verdict >= Verdict::Fail; }

}  // namespace gradcheck::detail
