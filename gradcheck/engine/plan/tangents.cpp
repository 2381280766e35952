#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/judge/tangent_check.hpp>
#include <gradcheck/engine/plan/noise_loop.hpp>
#include <gradcheck/engine/plan/tangents.hpp>
#include <gradcheck/engine/truth/constraints.hpp>

namespace gradcheck::detail {

std::vector<Tensor> draw_tangents(const CasePoint& point, const std::vector<Kinks>& kinks,
                                  Random random) {
  const bool keeps_ties = std::ranges::any_of(kinks, &Kinks::in_groups);
  const std::vector<Slot> slots = point.signature.tangent_slots();
  std::vector<Tensor> tangents;
  for (Index input = 0; input < std::ssize(slots); ++input) {
    const InputSlot& slot = point.signature.inputs[input];
    std::vector<double> tangent(slots[input].shape.size());
    if (!tangent.empty()) {
      const Variable variable(Executor(), slot, point.inputs[input]);
      const Coordinates& x = variable.coordinates;
      const double length = std::ldexp(1.0, std::ilogb(x.typical));
      const Random own = keeps_ties ? random : random.stream(input);
      for (Index i = 0; i < variable.size(); ++i) {
        const double value = x.values[i];
        // A huge value is a mask, which a step would not move.
        const bool stays = !(std::abs(value) < 0x1p10 * length) ||
                           x.room_both_ways(i) < 0x1p-10 * length || (keeps_ties && value == 0);
        const Index key = keeps_ties ? std::bit_cast<Index>(value) : i;
        tangent[i] = stays ? 0 : length * own.sign(key) * (0.5 + own.uniform(key));
      }
      for (const KinkedElement& kink : kinks[input].elements) {
        if (!keeps_ties) tangent[kink.element] = 0;
      }
      make_tangent(slot.domain.constraint(), slot.shape, tangent);
    }
    tangents.emplace_back(slots[input].dtype, slots[input].shape, tangent);
  }
  return tangents;
}

bool move_ties(const CasePoint& point, const std::vector<Kinks>& kinks, Random random,
               std::vector<Tensor>& tangents) {
  std::map<double, std::vector<std::pair<std::size_t, Index>>> by_value;
  for (std::size_t input = 0; input < kinks.size(); ++input) {
    const Domain& domain = point.signature.inputs[input].domain;
    for (const KinkedElement& kink : kinks[input].elements) {
      const double value = point.inputs[input].at(kink.element);
      if (!kinks[input].in_groups && domain.constraint() == Constraint::None &&
          value > domain.lower() && value < domain.upper())
        by_value[value].emplace_back(input, kink.element);
    }
  }
  std::vector<std::vector<double>> values(tangents.size());
  std::ranges::transform(tangents, values.begin(), &Tensor::values);
  bool moves = false;
  for (const auto& [value, members] : by_value) {
    const std::size_t first = members.front().first;
    if (members.size() < 2 || (first == members.back().first && !kinks[first].interact)) continue;
    const double tangent =
        round_to(DType::BF16, (value == 0 ? 1 : value) *
                                  (0.5 + random.uniform(std::bit_cast<Index>(value)) / 2));
    for (const auto& [input, element] : members) values[input][element] = tangent;
    moves = true;
  }
  for (std::size_t i = 0; i < values.size(); ++i)
    tangents[i] = Tensor(tangents[i].dtype(), tangents[i].shape(), values[i]);
  return moves;
}

Judgements judge_tangents(const CasePoint& point, const std::optional<PreciseForward>& forward,
                          const std::vector<Tensor>& input_tangents,
                          const std::vector<Tensor>& output_tangents, Roundings& roundings,
                          const GradientCheckConfig& config, EvaluationBudget& budget) {
  if (!forward || forward->is_coarse())
    return {
        Judgement::inconclusive(Reason::NoTruth, "precise to difference; give the op a reference")};
  const Signature& signature = point.signature;
  std::vector<Tensor> judged;
  judged.reserve(point.upstream.size());
  for (const Tensor& upstream : point.upstream)
    judged.push_back(tabulate(DType::F32, upstream.shape(),
                              [&](Index j) { return upstream.at(j) == 0 ? 0 : 1; }));
  Oracle oracle({Executor(Device::cpu(), config.threads), signature,
                 within_constraints(*forward, signature, point.inputs), point.inputs, judged,
                 point.random.stream("tangents")},
                config, budget);
  const TangentTruths truths(oracle, input_tangents);
  return judge_each(
      roundings, "tangent", signature.outputs, output_tangents,
      std::bind_front(judge_tangent, std::cref(oracle), std::cref(truths), Computation::of(point)));
}

}  // namespace gradcheck::detail
