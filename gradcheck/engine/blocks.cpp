#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/engine/blocks.hpp>

namespace gradcheck::detail {
namespace {

// One random halving of a short axis too often keeps coupled slices together. Up to this extent,
// halving by each bit of the index parts every pair.
constexpr Index kShortAxis = 16;

/// Moves the slices of one axis that are chosen.
struct Trial {
  int axis;
  Mirrored<std::uint8_t> chosen;
};

/// What a trial did to one output.
struct Response {
  bool moved = false;
  /// Per output axis: only the chosen indices moved.
  std::vector<bool> follows;
};

std::vector<Trial> plan_trials(const Problem& problem, const Shape& shape) {
  const Random random = problem.random.stream("trials");
  std::vector<Trial> trials;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Index extent = shape[axis];
    const auto has_extent = [&](const Slot& output) {
      return std::ranges::count(output.shape.extents(), extent) > 0;
    };
    if (extent < 2 || std::ranges::none_of(problem.outputs, has_extent)) continue;
    const std::vector<Index> order = random.stream(axis).permutation(extent);
    const auto bits = extent <= kShortAxis ? std::bit_width<std::uint64_t>(extent - 1) : 1;
    for (int bit = 0; std::cmp_less(bit, bits); ++bit) {
      for (const Index wanted : {1, 0}) {
        std::vector<std::uint8_t> chosen(extent);
        for (Index i = 0; i < extent; ++i) chosen[i] = ((order[i] >> bit) & 1) == wanted ? 1 : 0;
        trials.push_back({axis, {problem.executor, std::move(chosen)}});
      }
    }
  }
  return trials;
}

pass::Slices slices_of(const Trial& trial, const Shape& shape, int axis) {
  return {trial.chosen.for_passes(), shape[axis], shape.strides()[axis]};
}

Response observe(const Executor& executor, const Trial& trial, const Shape& shape,
                 const double* change) {
  Response response{executor.reduce(shape.size(), pass::FindNonzero{change}).count > 0, {}};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const pass::FindMovedOutside strays{change, slices_of(trial, shape, axis)};
    response.follows.push_back(shape[axis] == trial.chosen.size() &&
                               executor.reduce(shape.size(), strays).count == 0);
  }
  return response;
}

// Per trial and output.
std::vector<std::vector<Response>> run_trials(Oracle& oracle, int input, double spacing,
                                              const std::vector<Trial>& trials) {
  const Problem& problem = oracle.problem();
  const Variable& x = problem.inputs[input];
  const Random random = problem.random.stream("trial moves").stream(input);
  const auto displace = [&](Index job, double* distances) {
    const pass::Slices slices = slices_of(trials[job], x.shape, trials[job].axis);
    problem.executor.for_each(x.size(),
                              pass::Nudge{x.coordinates, slices, random, spacing, distances});
  };
  std::vector<std::vector<Response>> responses(trials.size());
  const auto collect = [&](Index job, const double* change) {
    for (const Slot& output : problem.outputs) {
      responses[job].push_back(observe(problem.executor, trials[job], output.shape, change));
      change += output.shape.size();
    }
  };
  oracle.in_double().run(input, std::ssize(trials), displace, collect);
  return responses;
}

// Every sum of one multiple of each stride, the first axis slowest.
std::vector<Index> lattice(const std::vector<Index>& extents, const std::vector<Index>& strides) {
  std::vector<Index> points{0};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<Index> finer;
    finer.reserve(points.size() * extents[axis]);
    for (const Index point : points) {
      for (Index i = 0; i < extents[axis]; ++i) finer.push_back(point + i * strides[axis]);
    }
    points = std::move(finer);
  }
  return points;
}

}  // namespace

Blocks Blocks::whole(const Problem& problem, int input) { return {problem, input, {}}; }

Blocks Blocks::discover(Oracle& oracle, int input, double spacing) {
  const Problem& problem = oracle.problem();
  const Shape& shape = problem.inputs[input].shape;
  const auto trials = plan_trials(problem, shape);
  const auto responses = run_trials(oracle, input, spacing, trials);

  std::vector<Split> splits;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(trials, axis, &Trial::axis) == 0) continue;
    const auto in_every_trial = [&](std::size_t output, const auto& holds) {
      for (std::size_t t = 0; t < trials.size(); ++t) {
        if (trials[t].axis == axis && !holds(responses[t][output])) return false;
      }
      return true;
    };
    Split split{axis, {}};
    for (std::size_t output = 0; output < problem.outputs.size(); ++output) {
      // Where several axes fit, as when little moves, prefer the one that broadcasting pairs.
      const int rank = problem.outputs[output].shape.rank();
      const int paired = axis + rank - shape.rank();
      int follower = -1;
      for (int candidate = 0; candidate < rank; ++candidate) {
        const auto follows = [&](const Response& r) { return r.follows[candidate]; };
        if ((follower < 0 || candidate == paired) && in_every_trial(output, follows)) {
          follower = candidate;
        }
      }
      if (follower < 0 && !in_every_trial(output, [](const Response& r) { return !r.moved; }))
        break;
      split.output_axes.push_back(follower);
    }
    if (split.output_axes.size() == problem.outputs.size()) splits.push_back(std::move(split));
  }
  return {problem, input, splits};
}

Blocks::Blocks(const Problem& problem, int input, const std::vector<Split>& splits)
    : executor_(problem.executor),
      shape_(problem.inputs[input].shape),
      block_strides_(shape_.rank()) {
  std::vector<Index> across(shape_.rank(), 1);
  std::vector<Index> within = shape_.extents();
  for (const Split& split : splits) std::swap(across[split.axis], within[split.axis]);
  starts_ = {executor_, lattice(across, shape_.strides())};
  offsets_ = {executor_, lattice(within, shape_.strides())};
  for (const Index extent : within) longest_axis_ = std::max(longest_axis_, extent);
  for (const Split& split : splits)
    block_strides_[split.axis] = Shape(across).strides()[split.axis];

  Index first = 0;
  for (const Slot& output : problem.outputs) {
    outputs_.push_back(lay_out(splits, outputs_.size(), output.shape, first));
    first += output.shape.size();
  }
}

Blocks::OutputLayout Blocks::lay_out(const std::vector<Split>& splits, std::size_t output,
                                     const Shape& shape, Index first) const {
  const auto is_followed = [&](const Split& split) { return split.output_axes[output] >= 0; };
  const bool is_reached = std::ranges::all_of(splits, is_followed);
  if (!is_reached || splits.empty())
    return {is_reached, shape.size(), {executor_, {first}}, std::nullopt};

  // Several input axes may share a follower, as in a diagonal. Then some blocks have no outputs.
  std::vector<Index> across(shape.rank(), 1);
  std::vector<Index> within = shape.extents();
  std::vector<Index> strides_among_blocks(shape.rank());
  for (const Split& split : splits) {
    const int follower = split.output_axes[output];
    across[follower] = shape[follower];
    within[follower] = 1;
    strides_among_blocks[follower] += block_strides_[split.axis];
  }
  const std::vector<Index> blocks = lattice(across, strides_among_blocks);
  const std::vector<Index> positions = lattice(across, shape.strides());
  std::vector<Index> starts(count(), -1);
  for (std::size_t i = 0; i < blocks.size(); ++i) starts[blocks[i]] = first + positions[i];
  return {true,
          Shape(within).size(),
          {executor_, std::move(starts)},
          Mirrored(executor_, lattice(within, shape.strides()))};
}

Direction Blocks::direction_of_element(Index element) const {
  const Index block = block_of_element(element);
  const std::vector<Index>& offsets = offsets_.on_host();
  const Index member =
      std::ranges::lower_bound(offsets, element - starts_[block]) - offsets.begin();
  return {block, member, member + 1};
}

std::vector<Index> Blocks::outputs_of(Index block) const {
  std::vector<Index> positions;
  for (const OutputLayout& output : outputs_) {
    if (!output.is_reached || output.starts[block] < 0) continue;
    for (Index k = 0; k < output.length; ++k)
      positions.push_back(output.starts[block] + (output.offsets ? (*output.offsets)[k] : k));
  }
  return positions;
}

Index Blocks::block_of_element(Index element) const {
  Index block = 0;
  for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
    block += element % shape_[axis] * block_strides_[axis];
    element /= shape_[axis];
  }
  return block;
}

}  // namespace gradcheck::detail
