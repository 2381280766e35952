#include <algorithm>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/terms.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kSplitElements = 12;
constexpr Index kMostTerms = Index{1} << 22;

// Of the worse half, since a small error says little, and from all over the tensor.
Knowns choose_witnesses(const Knowns& known) {
  const Index wrong = std::ranges::count_if(known, &Known::is_wrong);
  if (wrong == 0) return {};
  Knowns worst = worst_of(known, std::max(kSplitElements, std::min<Index>(wrong / 2, 256)));
  std::ranges::sort(worst, {}, &Known::element);
  return worst_of(some_of(worst, kSplitElements), kSplitElements);
}

}  // namespace

std::string Terms::name() const {
  const std::vector<Slot>& outputs = failed.signature.outputs;
  return "the upstream gradient" + (outputs.size() == 1 ? "" : " of " + outputs[output].name);
}

Tensor Terms::kernel_at(const Upstream& upstream) const {
  std::vector<Tensor> all;
  all.reserve(failed.upstream.size());
  for (const Tensor& each : failed.upstream) {
    all.push_back(all.size() == output ? tabulate(each.dtype(), each.shape(), upstream)
                                       : Tensor(each.dtype(), each.shape()));
  }
  return failed.rerun(nullptr, all);
}

Upstream Terms::signs() const {
  const double size = std::ldexp(1.0, std::ilogb(largest_magnitude(failed.upstream)) - 1);
  return [size, random = failed.oracle.problem().random.stream("terms")](Index j) {
    return size * random.sign(j) * (1 + static_cast<double>(random.below(8, ~j)) / 8);
  };
}

bool Terms::are_explained_by(const std::function<double(const Known&, const Upstream&)>& error_at,
                             double alternatives) const {
  const auto holds = [&](const Knowns& known, const Upstream& at, double tried) {
    return explains(known, [&](const Known& each) { return error_at(each, at); },
                    {.alternatives = tried, .slack = 0.1, .outliers = 0.1});
  };
  if (!holds(witnesses, [&](Index j) { return upstream().at(j); }, alternatives)) return false;
  const Upstream drawn = signs();
  const Tensor kernel = kernel_at(drawn);
  Knowns again;
  for (const Known& witness : witnesses) {
    double sum = 0;
    double squares = 0;
    for (const Term& term : of(witness)) {
      sum += term.slope * drawn(term.position);
      squares += std::pow(term.slope * drawn(term.position), 2);
    }
    const double allowed = std::max(failed.model.relative_budget(), 0x1p-12) * std::sqrt(squares);
    if (allowed > 0)
      again.push_back({witness.element, kernel.at(witness.element), sum, allowed, false});
  }
  return holds(again, drawn, 1);
}

std::vector<Terms> measure_terms(Evidence& evidence) {
  const FailedGradient& failed = evidence.failed();
  const Problem& problem = failed.oracle.problem();
  const Knowns witnesses = choose_witnesses(evidence.known());
  if (witnesses.empty() || problem.forward.is_coarse() ||
      problem.inputs[failed.input].is_constrained)
    return {};
  const Blocks& blocks = evidence.blocks();
  if (problem.output_count() / blocks.count() > kMostTerms) return {};
  std::vector<Terms> all;
  std::vector<Index> starts;
  for (Index start = 0; const Slot& slot : problem.outputs) {
    all.push_back({failed, all.size(), witnesses});
    for (const Known& witness : witnesses) all.back().by_element[witness.element];
    starts.push_back(std::exchange(start, start + slot.shape.size()));
  }

  const double step = std::clamp(std::sqrt(evidence.survey().noise.relative), 0x1p-24, 0x1p-8);
  const HostCoordinates coordinates(problem.inputs[failed.input]);
  const DeviceArray<double> before = failed.oracle.outputs().on_host();
  HostPoint point = failed.oracle.host_point();
  std::vector<double>& x = point[failed.input];
  for (Knowns left = witnesses; !left.empty();) {
    std::map<Index, Index> by_block;
    std::erase_if(left, [&](const Known& each) {
      return by_block.emplace(blocks.block_of_element(each.element), each.element).second;
    });
    for (const auto& [block, i] : by_block) x[i] += step * coordinates.unit_move(i);
    const std::vector<double> after = failed.oracle.outputs_at(point);
    for (const auto& [block, i] : by_block) {
      const double value = failed.inputs[failed.input].at(i);
      const double move = std::exchange(x[i], value) - value;
      for (const Index j : blocks.outputs_of(block)) {
        const double slope = (after[j] - before.data()[j]) / move;
        const Index k = std::ranges::upper_bound(starts, j) - starts.begin() - 1;
        if (slope != 0 && std::isfinite(slope))
          all[k].by_element[i].push_back({j - starts[k], slope});
      }
    }
  }
  std::vector<Terms> reached;
  for (Terms& terms : all) {
    const auto has_terms = [](const auto& entry) { return !entry.second.empty(); };
    if (is_float(terms.upstream().dtype()) && std::ranges::any_of(terms.by_element, has_terms))
      reached.push_back(std::move(terms));
  }
  return reached;
}

}  // namespace gradcheck::detail
