// Directions to differentiate along, arranged to share their evaluations. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/truth/blocks.hpp>

namespace gradcheck::detail {

/// What gives the members of a Direction their elements and weights.
struct Weighting {
  /// The blocks' offsets, in the order that directions take their members from. Blocks with orders
  /// of their own have them end to end.
  Mirrored<Index> order;
  /// Per element.
  DeviceArray<double> weights;
  /// Per element: the kernel's gradient, with zeros for what is not finite.
  DeviceArray<double> kernel;
};

/// A probe has at most one direction in each block, and is evaluated once for each colour among
/// them. Directions are numbered through all probes.
class Probes {
 public:
  Probes(const Blocks& blocks, Weighting weighting,
         const std::vector<std::vector<Direction>>& probes);

  /// The same weighting, with other directions.
  Probes with_directions(const std::vector<std::vector<Direction>>& probes) const {
    return {blocks_, weighting_, probes};
  }

  Index count() const { return std::ssize(starts_) - 1; }
  /// A probe's directions are those from begin() up to end().
  Index begin(Index probe) const { return starts_[probe]; }
  Index end(Index probe) const { return starts_[probe + 1]; }

  Index direction_count() const { return directions_.size(); }
  const Direction& operator[](Index direction) const { return directions_[direction]; }
  Index first_element(Index direction) const;

  const Weighting& weighting() const { return weighting_; }
  pass::Weights weights() const;
  /// A segment for each direction of one probe.
  Segments segments(Index probe) const { return segments(begin(probe), end(probe)); }

  Segments segments(Index begin, Index end) const;

  /// One Result per direction.
  template <class Pass>
  std::vector<typename Pass::Result> sum(const Pass& pass) const {
    Segments all = segments(0, direction_count());
    if (all.count == count() * blocks_.count()) all.period = blocks_.count();
    return weighting_.weights.executor().reduce(all, pass);
  }

 private:
  const Blocks& blocks_;
  Weighting weighting_;
  std::vector<Index> starts_{0};
  Mirrored<Direction> directions_;
  Index longest_ = 0;
};

}  // namespace gradcheck::detail
