// The distinct failures of a search. Private.
#pragma once

#include <gradcheck/runner/fuzz/shrinking.hpp>

namespace gradcheck::detail {

struct Finding {
  std::string symptom;
  Shrunk shrunk;
  /// The drawn cases that it stands for.
  Index cases = 1;
  /// Where it is saved, if it is.
  std::string file{};
};

class Findings {
 public:
  /// Saves each in `folder`, unless that is empty.
  Findings(const Registry& registry, Workers& workers, std::string folder)
      : registry_(registry), workers_(workers), folder_(std::move(folder)) {}

  /// Counts a failure that a finding explains. False if there is none.
  bool count_if_known(const Failure& failure);
  /// Shrinks a failure. Gives its finding, unless it turns out to be a known one.
  const Finding* add(const Failure& failure, const CaseDrawer& drawer);

  const std::vector<Finding>& all() const { return findings_; }
  /// With its count, its C++, and the command that replays it.
  Result result_of(const Finding& finding) const;

 private:
  bool is_like(const Finding& finding, const Result& result) const;
  void save(Finding& finding) const;

  const Registry& registry_;
  Workers& workers_;
  std::string folder_;
  std::vector<Finding> findings_;
  /// By op and symptom.
  std::map<std::pair<std::string, std::string>, int> shrinks_;
};

}  // namespace gradcheck::detail
