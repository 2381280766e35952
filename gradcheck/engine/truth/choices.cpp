#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/choices.hpp>
#include <gradcheck/engine/truth/structure.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Draws in a row that may mend no block. One that a tenth of all draws mend is missed once in 800.
constexpr Index kPatience = 64;
constexpr Index kMostMoves = 4 * kPatience;
// Draws that each try to put a quarter of the moved elements back.
constexpr Index kPrunings = 16;

/// The kernel's outputs, end to end, and how far each may be from one with the same choices.
struct Claims {
  // The root of the unit lies far above rounding, and below a jump.
  Claims(const std::vector<Tensor>& outputs, double unit) {
    for (const Tensor& output : outputs) {
      const std::vector<double> own = output.values();
      const double typical = typical_magnitude(own);
      const double share = is_float(output.dtype()) ? std::sqrt(unit) : 0;
      for (const double value : own) {
        values.push_back(value);
        margins.push_back(std::isfinite(value) ? share * std::max(typical, std::abs(value)) : 0);
      }
    }
  }

  bool departs(const std::vector<double>& truths, Index j) const {
    return std::abs(values[j] - truths[j]) > margins[j];
  }
  bool any_departs(const std::vector<double>& truths) const {
    for (Index j = 0; j < std::ssize(values); ++j) {
      if (departs(truths, j)) return true;
    }
    return false;
  }
  /// A move out of an undeclared domain departs nowhere, and mends nothing.
  bool fit(const std::vector<double>& truths) const {
    return !any_departs(truths) &&
           std::ranges::equal(values, truths, [](double value, double truth) {
             return std::isnan(value) || !std::isnan(truth);
           });
  }

  std::vector<double> values;
  std::vector<double> margins;
};

// Both sides of each tie that is exact in the precise function, where its outputs jump.
std::array<HostPoint, 2> beside(const Problem& problem, double unit) {
  std::array<HostPoint, 2> sides;
  const Evaluator::Point nearby = nearby_point(problem, unit / 32, 0);
  for (std::size_t k = 0; k < nearby.size(); ++k) {
    const Coordinates& x = problem.inputs[k].coordinates;
    std::vector<double>& back = sides[1].emplace_back(sides[0].emplace_back(nearby[k].download()));
    for (Index i = 0; i < std::ssize(back); ++i) {
      const double move = x.values[i] - back[i];
      if (std::abs(move) < x.room(i, move)) back[i] = x.values[i] + move;
    }
  }
  return sides;
}

/// Moves one input at random, in those blocks whose outputs depart, and keeps what helps.
class ChoiceSearch {
 public:
  ChoiceSearch(Oracle& oracle, const Claims& claims, int input, double unit, HostPoint& point)
      : oracle_(oracle),
        claims_(claims),
        x_(oracle.problem().inputs[input].coordinates),
        random_(oracle.problem().random.stream(input)),
        blocks_(find_blocks(oracle, input, 0x1p-12)),
        input_(input),
        unit_(unit),
        point_(point) {
    std::vector<std::vector<double>> truths;
    for (HostPoint& side : beside(oracle.problem(), unit)) {
      HostPoint trial = point;
      start_ = trial[input] = std::move(side[input]);
      truths.push_back(oracle.outputs_at(trial));
    }
    for (Index block = 0; block < blocks_.count(); ++block) {
      const Open open{block, departures(truths[1], block)};
      if (open.departures + departures(truths[0], block) == 0) continue;
      open_.push_back(open);
      visit(open, [&](Index i) { point[input][i] = start_[i]; });
    }
  }

  void run() {
    const auto is_mended = [](const Open& open) { return open.departures == 0; };
    Index draw = 0;
    for (Index idle = 0;
         idle < kPatience && draw < kMostMoves && !std::ranges::all_of(open_, is_mended); ++draw) {
      const Random random = random_.stream(draw);
      const double radius = kPolicy.choice_distance * unit_ / (draw % 2 == 0 ? 2 : 1);
      // With few elements moving, the other choices of a block stay as they are.
      const double share = draw % 4 < 2 ? 1 : 0.25;
      const bool helped = try_moves(false, [&](Index i, double value) {
        if (random.uniform(~i) >= share || !std::isfinite(value)) return value;
        const double move =
            radius * (2 * random.uniform(i) - 1) * std::max(std::abs(x_.values[i]), x_.typical);
        return std::abs(move) < x_.room(i, move) / 2 ? x_.values[i] + move : value;
      });
      idle = helped ? 0 : idle + 1;
    }
    for (const Index last = draw + kPrunings; draw < last && has_moved_; ++draw) {
      try_moves(true, [&](Index i, double value) {
        return random_.stream(draw).uniform(i) < 0.25 ? start_[i] : value;
      });
    }
  }

 private:
  struct Open {
    Index block;
    Index departures;
  };

  template <class Use>
  void visit(const Open& open, const Use& use) const {
    for (const Index offset : blocks_.offsets().on_host()) use(blocks_.start(open.block) + offset);
  }

  Index departures(const std::vector<double>& truths, Index block) const {
    Index count = 0;
    blocks_.visit_outputs(block, [&](Index j) { count += claims_.departs(truths, j) ? 1 : 0; });
    return count;
  }

  /// Keeps a block's moves if fewer of its outputs depart, or no more when `is_pruning`. Tells
  /// whether it kept any.
  template <class Move>
  bool try_moves(bool is_pruning, const Move& move) {
    HostPoint trial = point_;
    std::vector<double>& values = trial[input_];
    for (const Open& open : open_) visit(open, [&](Index i) { values[i] = move(i, values[i]); });
    const std::vector<double> truths = oracle_.outputs_at(trial);
    bool has_kept = false;
    for (Open& open : open_) {
      const Index count = departures(truths, open.block);
      if (count >= open.departures + (is_pruning ? 1 : 0)) continue;
      open.departures = count;
      visit(open, [&](Index i) { point_[input_][i] = values[i]; });
      has_moved_ = has_kept = true;
    }
    return has_kept;
  }

  Oracle& oracle_;
  const Claims& claims_;
  const Coordinates& x_;
  Random random_;
  Blocks blocks_;
  int input_;
  double unit_;
  HostPoint& point_;
  /// The input, just off its ties.
  std::vector<double> start_;
  std::vector<Open> open_;
  bool has_moved_ = false;
};

std::optional<HostPoint> search_each_input(Oracle& oracle, const Claims& claims, double unit) {
  const auto departs_at = [&](const HostPoint& point) {
    return claims.any_departs(oracle.outputs_at(point));
  };
  if (std::ranges::none_of(beside(oracle.problem(), unit), departs_at)) return std::nullopt;
  HostPoint point = oracle.host_point();
  for (int input = 0; input < std::ssize(point); ++input) {
    const Variable& x = oracle.problem().inputs[input];
    if (!x.differentiable || x.is_constrained || x.size() == 0) continue;
    ChoiceSearch(oracle, claims, input, unit, point).run();
    if (claims.fit(oracle.outputs_at(point)) && point != oracle.host_point()) return point;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Tensor>> inputs_with_same_choices(const CaseKernels& kernels,
                                                            const std::vector<Tensor>& outputs,
                                                            const GradientCheckConfig& config,
                                                            EvaluationBudget& budget,
                                                            Random random) {
  const Signature& signature = kernels.signature();
  const double unit = std::max(arithmetic_unit(signature.op), working_unit_of(signature.inputs));
  if (!kernels.has_precise_values() || unit <= kF64Unit ||
      !signature.op.forward(signature.dtype, kernels.device()))
    return std::nullopt;
  std::optional<HostPoint> point;
  // The verdict that led here stands, whatever becomes of the search.
  try {
    std::vector<Tensor> weights;
    weights.reserve(signature.outputs.size());
    for (const Slot& slot : signature.outputs)
      weights.push_back(tabulate(DType::F32, slot.shape, [](Index) { return 1; }));
    Oracle oracle({Executor(Device::cpu(), config.threads), signature, *kernels.true_values(),
                   kernels.inputs(), weights, random},
                  config, budget);
    point = search_each_input(oracle, Claims(outputs, unit), unit);
  } catch (const OpFailure&) {
    return std::nullopt;
  } catch (const Undecidable&) {
    return std::nullopt;
  }
  if (!point) return std::nullopt;
  std::vector<Tensor> inputs = kernels.inputs();
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (signature.inputs[k].differentiable)
      inputs[k] = Tensor(DType::F64, inputs[k].shape(), (*point)[k]);
  }
  return inputs;
}

}  // namespace gradcheck::detail
