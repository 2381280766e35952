// The distinct failures of a search. Private.
#pragma once

#include <gradcheck/runner/fuzz/shrinking.hpp>

namespace gradcheck::detail {

struct Discovery {
  std::string symptom;
  Shrunk shrunk;
  /// The drawn cases that it stands for.
  Index cases = 1;
  /// Where it is saved, if it is.
  std::string file{};
};

class Discoveries {
 public:
  /// Saves each in `folder`, unless that is empty.
  Discoveries(const Registry& registry, Workers& workers, std::string folder)
      : registry_(registry), workers_(workers), folder_(std::move(folder)) {}

  /// Counts a failure that a discovery explains. False if there is none.
  bool count_if_known(const Failure& failure);
  /// Shrinks a failure. Gives its discovery, unless it turns out to be a known one.
  const Discovery* add(const Failure& failure, const CaseDrawer& drawer,
                       Clock::time_point deadline);

  const std::vector<Discovery>& all() const { return discoveries_; }
  /// With its count, its C++, and the command that replays it.
  Result result_of(const Discovery& discovery) const;

 private:
  bool is_like(const Discovery& discovery, const Result& result) const;
  void save(Discovery& discovery) const;

  const Registry& registry_;
  Workers& workers_;
  std::string folder_;
  std::vector<Discovery> discoveries_;
  /// By op and symptom.
  std::map<std::pair<std::string, std::string>, int> shrinks_;
};

}  // namespace gradcheck::detail
