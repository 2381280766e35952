#include <unordered_map>

#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {

Packing::Packing(const Blocks& blocks, Weighting weighting, std::span<const Direction> directions)
    : probes_(blocks, std::move(weighting), pack(directions)) {}

std::vector<std::vector<Direction>> Packing::pack(std::span<const Direction> directions) {
  std::vector<std::vector<Direction>> probes;
  std::unordered_map<Index, Index> taken(directions.size());
  for (const Direction& direction : directions) {
    const Index p = taken[direction.block]++;
    if (p == std::ssize(probes)) probes.emplace_back();
    places_.emplace_back(p, probes[p].size());
    probes[p].push_back(direction);
  }
  return probes;
}

Packing Packing::of_elements(const Subject& subject, std::span<const Index> elements) {
  std::vector<Direction> directions;
  directions.reserve(elements.size());
  for (const Index element : elements)
    directions.push_back(subject.blocks.direction_of_element(element));
  const DeviceArray<double> weights = subject.executor().make(subject.variable.size());
  subject.executor().for_each(
      weights.size(), pass::WeighAlike{subject.differentiator.orientation(), weights.data()});
  return {subject.blocks, {subject.blocks.offsets(), weights, subject.kernel}, directions};
}

Estimates Packing::per_element(const Subject& subject, const Estimates& packed) const {
  const std::vector<pass::Claim> claims =
      probes_.sum(pass::SumClaim{probes_.weights(), subject.model.rule()});
  Estimates estimates = packed;
  for (std::size_t d = 0; d < estimates.size(); ++d)
    estimates[d] = packed[d].scaled(claims[d].weight);
  return unpack(estimates);
}

std::vector<Measured> measure_elements(const Subject& subject, std::span<const Index> elements,
                                       const Accuracy& accuracy) {
  const Packing packing = Packing::of_elements(subject, elements);
  const Probes& probes = packing.probes();
  const Estimates truths =
      packing.per_element(subject, subject.differentiator.measure(probes, accuracy));
  const std::vector<pass::Claim> claims =
      packing.unpack(probes.sum(pass::SumClaim{probes.weights(), subject.model.rule()}));
  std::vector<Measured> measured;
  measured.reserve(elements.size());
  for (std::size_t i = 0; i < elements.size(); ++i)
    measured.push_back({elements[i], claims[i].value, truths[i], claims[i].output_rounding});
  return measured;
}

}  // namespace gradcheck::detail
