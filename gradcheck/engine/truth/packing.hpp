// Fits directions into as few probes as their blocks allow. Private.
#pragma once

#include <span>
#include <vector>

#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

class Packing {
 public:
  Packing(const Blocks& blocks, Weighting weighting, std::span<const Direction> directions);
  /// Each element by itself, with the weight 1, or -1 at the edge of its domain.
  static Packing of_elements(const Subject& subject, std::span<const Index> elements);

  const Probes& probes() const { return probes_; }

  /// From the order of the probes' directions to the order in which they were given.
  template <class Value>
  std::vector<Value> unpack(const std::vector<Value>& packed) const {
    std::vector<Value> values;
    values.reserve(places_.size());
    for (const auto& [probe, rank] : places_) values.push_back(packed[probes_.begin(probe) + rank]);
    return values;
  }
  /// For of_elements(): each element's slope, from that along its direction.
  Estimates per_element(const Subject& subject, const Estimates& packed) const;

 private:
  std::vector<std::vector<Direction>> pack(std::span<const Direction> directions);

  std::vector<std::pair<Index, Index>> places_;
  Probes probes_;
};

/// Measures each element by itself.
std::vector<Measured> measure_elements(const Subject& subject, std::span<const Index> elements,
                                       const Accuracy& accuracy);

}  // namespace gradcheck::detail
