#include <algorithm>

#include <gradcheck/engine/truth/probes.hpp>

namespace gradcheck::detail {

Probes::Probes(const Blocks& blocks, Weighting weighting,
               const std::vector<std::vector<Direction>>& probes)
    : blocks_(blocks), weighting_(std::move(weighting)) {
  for (const std::vector<Direction>& probe : probes)
    starts_.push_back(starts_.back() + std::ssize(probe));
  std::vector<Direction> directions;
  directions.reserve(starts_.back());
  for (const std::vector<Direction>& probe : probes)
    directions.insert(directions.end(), probe.begin(), probe.end());
  for (const Direction& direction : directions) longest_ = std::max(longest_, direction.size());
  directions_ = {weighting_.weights.executor(), std::move(directions)};
}

Index Probes::first_element(Index direction) const {
  return blocks_.start(directions_[direction].block) +
         weighting_.order[directions_[direction].begin];
}

pass::Weights Probes::weights() const {
  return {weighting_.weights.data(), weighting_.kernel.data(), directions_.for_passes()};
}

Segments Probes::segments(Index begin, Index end) const {
  Segments segments = blocks_.elements();
  segments.first = begin;
  segments.count = end - begin;
  segments.length = longest_;
  segments.offsets = weighting_.order.for_passes();
  segments.directions = directions_.for_passes();
  segments.are_members = true;
  return segments;
}

}  // namespace gradcheck::detail
