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
  std::vector<bool> chosen;
};

/// What a trial did to one output.
struct Response {
  bool moved = false;
  /// Per output axis: only the chosen indices moved.
  std::vector<bool> follows;
};

std::vector<Trial> plan_trials(const Shape& shape, const std::vector<Slot>& outputs,
                               Random random) {
  std::vector<Trial> trials;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Index extent = shape[axis];
    const auto has_extent = [&](const Slot& output) {
      return std::ranges::count(output.shape.extents(), extent) > 0;
    };
    if (extent < 2 || std::ranges::none_of(outputs, has_extent)) continue;
    const std::vector<Index> order = random.stream(axis).permutation(extent);
    const auto bits = extent <= kShortAxis ? std::bit_width<std::uint64_t>(extent - 1) : 1;
    for (int bit = 0; std::cmp_less(bit, bits); ++bit) {
      Trial trial{axis, std::vector<bool>(extent)};
      for (Index i = 0; i < extent; ++i) trial.chosen[i] = ((order[i] >> bit) & 1) != 0;
      trials.push_back(trial);
      trial.chosen.flip();
      trials.push_back(trial);
    }
  }
  return trials;
}

// Calls visit(first position, count) for each run of elements in the slices that are `wanted`,
// until it returns false.
template <class Visit>
bool all_runs(const Shape& shape, int axis, const std::vector<bool>& chosen, bool wanted,
              const Visit& visit) {
  const Index stride = shape.strides()[axis];
  std::size_t index = 0;
  for (Index first = 0; first < shape.size(); first += stride) {
    if (chosen[index] == wanted && !visit(first, stride)) return false;
    if (++index == chosen.size()) index = 0;
  }
  return true;
}

Response observe(const Trial& trial, const Shape& shape, std::span<const double> change) {
  const auto is_still = [&](Index first, Index count) {
    return std::ranges::all_of(change.subspan(first, count), [](double c) { return c == 0; });
  };
  Response response{!is_still(0, shape.size()), {}};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    response.follows.push_back(shape[axis] == std::ssize(trial.chosen) &&
                               all_runs(shape, axis, trial.chosen, false, is_still));
  }
  return response;
}

// Per trial and output.
std::vector<std::vector<Response>> run_trials(Oracle& oracle, int input, double spacing,
                                              const std::vector<Trial>& trials) {
  const Variable& x = oracle.problem().inputs[input];
  const Random random = oracle.problem().random.stream("trial moves").stream(input);
  const auto displace = [&](Index job, std::vector<Move>& moves) {
    all_runs(x.shape, trials[job].axis, trials[job].chosen, true, [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        const double side = x.inward(i, random.sign(i));
        const double length = std::min(spacing * x.reach(i), x.room(i, side) / 4);
        moves.push_back({i, side * (1 + random.uniform(i)) * length});
      }
      return true;
    });
  };
  std::vector<std::vector<Response>> responses(trials.size());
  const auto collect = [&](Index job, std::span<const double> change) {
    for (const Slot& output : oracle.problem().outputs) {
      responses[job].push_back(observe(trials[job], output.shape, change));
      change = change.subspan(output.shape.size());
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
  const auto trials = plan_trials(shape, problem.outputs, problem.random.stream("trials"));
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
    : shape_(problem.inputs[input].shape), block_strides_(shape_.rank()) {
  std::vector<Index> across(shape_.rank(), 1);
  std::vector<Index> within = shape_.extents();
  for (const Split& split : splits) std::swap(across[split.axis], within[split.axis]);
  starts_ = lattice(across, shape_.strides());
  offsets_ = lattice(within, shape_.strides());
  for (const Index extent : within) longest_axis_ = std::max(longest_axis_, extent);
  for (const Split& split : splits)
    block_strides_[split.axis] = Shape(across).strides()[split.axis];

  for (std::size_t output = 0; output < problem.outputs.size(); ++output) {
    const Shape& shape = problem.outputs[output].shape;
    std::vector<Index> strides(shape.rank());
    bool reached = true;
    for (const Split& split : splits) {
      const int follower = split.output_axes[output];
      reached &= follower >= 0;
      if (follower >= 0) strides[follower] += block_strides_[split.axis];
    }
    const std::vector<Index> blocks =
        reached ? lattice(shape.extents(), strides) : std::vector<Index>(shape.size(), count());
    block_of_output_.insert(block_of_output_.end(), blocks.begin(), blocks.end());
  }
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
