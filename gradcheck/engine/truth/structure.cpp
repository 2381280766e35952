#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/engine/truth/structure.hpp>

namespace gradcheck::detail {
namespace {

// One random halving of a short axis too often keeps coupled slices together. Up to this extent,
// halving by each bit of the index parts every pair.
constexpr Index kShortAxis = 16;
// From this size on, one random half of the elements shows whether each is independent.
constexpr Index kManyElements = Index{1} << 15;
// That half holds each moved output by chance too, unless there are this many.
constexpr Index kFewestWitnesses = 32;
constexpr Index kShortestWindowedAxis = 8;
constexpr double kMostOverlap = 16;
constexpr double kLeastSpacing = 0x1p-12;

/// Moves the slices of one axis that are chosen.
struct Trial {
  pass::Slices slices_of(const Shape& shape, int along) const {
    return {chosen.data(), {shape[along], shape.strides()[along]}};
  }

  int axis;
  DeviceArray<std::uint8_t> chosen;
};

class Prober {
 public:
  Prober(Oracle& oracle, int input, double spacing)
      : oracle_(oracle),
        problem_(oracle.problem()),
        executor_(problem_.executor),
        input_(input),
        shape_(problem_.inputs[input].shape),
        spacing_(spacing) {}

  std::vector<Split> find_splits() const {
    if (std::optional<std::vector<Split>> splits = try_single_elements()) return *splits;
    std::vector<Evidence> evidence(shape_.rank());
    // An axis that its first trial rules out needs no other.
    std::vector<Trial> first;
    std::vector<Trial> rest;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      for (Trial& trial : plan_trials(axis))
        (first.empty() || first.back().axis != axis ? first : rest).push_back(std::move(trial));
    }
    gather(first, evidence);
    std::erase_if(rest, [&](const Trial& trial) { return !split_of(trial.axis, evidence); });
    gather(rest, evidence);
    std::vector<Split> splits;
    for (const Trial& trial : first) {
      if (std::optional<Split> split = split_of(trial.axis, evidence)) splits.push_back(*split);
    }
    return splits;
  }

  /// Adds them to a structure that has none.
  void find_windows(Structure& structure) const {
    const auto is_weighed = [](const Slot& output) { return is_float(output.dtype); };
    if (std::ranges::count_if(problem_.outputs, is_weighed) != 1) return;
    const auto output = std::ranges::find_if(problem_.outputs, is_weighed);
    const std::size_t k = structure.windowed_output = output - problem_.outputs.begin();
    const auto is_paired = [&](const Split& split) { return split.output_axes[k] == split.axis; };
    if (output->shape.rank() != shape_.rank() || !std::ranges::all_of(structure.splits, is_paired))
      return;

    std::vector<Window> windows;
    std::vector<Trial> trials;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      const Index extent = shape_[axis];
      const Index output_extent = output->shape[axis];
      if (std::min(extent, output_extent) < kShortestWindowedAxis ||
          std::ranges::count(structure.splits, axis, &Split::axis) > 0)
        continue;
      const auto ratio = [](Index a, Index b) { return std::max<Index>(1, (a + b / 2) / b); };
      const Index step = ratio(extent, output_extent);
      windows.push_back({axis, step, ratio(output_extent, extent), {}});
      std::vector<std::uint8_t> chosen(extent);
      std::fill_n(chosen.begin() + extent / step / 2 * step, step, 1);
      trials.push_back({axis, executor_.upload(std::move(chosen))});
    }
    run(trials, [&](Index job, std::size_t each, const double* change) {
      if (each != k) return;
      const pass::Axis axis = trials[job].slices_of(output->shape, trials[job].axis).axis;
      windows[job].reach =
          executor_.reduce(output->shape.size(), pass::FindMovedRange{change, axis});
    });
    for (Window& window : windows) {
      const auto [first, last] = window.reach;
      if (last < first || 2 * (last - first + 1) > output->shape[window.axis]) continue;
      const Index shift = shape_[window.axis] / window.step / 2 * window.output_step;
      window.reach = {first - shift, last - shift};
      structure.windows.push_back(window);
    }
  }

 private:
  /// What the trials of one axis did to one output.
  struct Response {
    bool moved = false;
    /// Per output axis: only the chosen indices moved.
    std::vector<bool> follows;
  };
  /// Per output, or empty before the first trial.
  using Evidence = std::vector<Response>;

  /// Calls `observe(job, output, its weighted change)` for each output of each job.
  template <class SlicesOf, class Observe>
  void run(Index jobs, const SlicesOf& slices_of, const Observe& observe) const {
    const Random random = problem_.random.stream("trial moves").stream(input_);
    const auto displace = [&](Index job, double* distances) {
      executor_.for_each(shape_.size(), pass::Nudge{problem_.inputs[input_].coordinates,
                                                    slices_of(job), random, spacing_, distances});
    };
    const auto collect = [&](Index job, const DeviceArray<double>& change, Index /*moved*/) {
      Index first = 0;
      for (std::size_t k = 0; k < problem_.outputs.size(); ++k) {
        observe(job, k, change.data() + first);
        first += problem_.outputs[k].shape.size();
      }
    };
    if (jobs > 0) oracle_.in_double().run(input_, jobs, displace, collect);
  }

  template <class Observe>
  void run(const std::vector<Trial>& trials, const Observe& observe) const {
    run(
        std::ssize(trials),
        [&](Index job) { return trials[job].slices_of(shape_, trials[job].axis); }, observe);
  }

  bool keeps_to(const pass::Slices& slices, const Shape& shape, const double* change) const {
    return executor_.reduce(shape.size(), pass::CountMovedOutside{change, slices}).value == 0;
  }

  std::optional<std::vector<Split>> try_single_elements() const {
    const auto is_alike = [&](const Slot& output) { return output.shape == shape_; };
    if (shape_.size() <= kManyElements || !std::ranges::all_of(problem_.outputs, is_alike))
      return std::nullopt;
    const auto chosen = executor_.make<std::uint8_t>(shape_.size());
    executor_.for_each(chosen.size(), pass::Toss{problem_.random.stream("half"), chosen.data()});
    const pass::Slices half{chosen.data(), {shape_.size(), 1}};
    bool holds = true;
    Index witnesses = 0;
    run(
        1, [&](Index) { return half; },
        [&](Index, std::size_t, const double* change) {
          holds = holds && keeps_to(half, shape_, change);
          witnesses += executor_.reduce(shape_.size(), pass::FindNonzero{change}).count;
        });
    if (!holds || witnesses < kFewestWitnesses) return std::nullopt;
    std::vector<Split> splits(shape_.rank());
    for (int axis = 0; axis < shape_.rank(); ++axis)
      splits[axis] = {axis, std::vector(problem_.outputs.size(), axis)};
    return splits;
  }

  std::vector<Trial> plan_trials(int axis) const {
    const Index extent = shape_[axis];
    const auto has_extent = [&](const Slot& output) {
      return std::ranges::count(output.shape.extents(), extent) > 0;
    };
    if (extent < 2 || std::ranges::none_of(problem_.outputs, has_extent)) return {};
    const std::vector<Index> order =
        problem_.random.stream("trials").stream(axis).permutation(extent);
    const auto bits = extent <= kShortAxis ? std::bit_width<std::uint64_t>(extent - 1) : 1;
    std::vector<Trial> trials;
    for (int bit = 0; std::cmp_less(bit, bits); ++bit) {
      for (const Index wanted : {1, 0}) {
        std::vector<std::uint8_t> chosen(extent);
        for (Index i = 0; i < extent; ++i) chosen[i] = ((order[i] >> bit) & 1) == wanted ? 1 : 0;
        trials.push_back({axis, executor_.upload(std::move(chosen))});
      }
    }
    return trials;
  }

  void gather(const std::vector<Trial>& trials, std::vector<Evidence>& evidence) const {
    std::vector<Evidence> seen(trials.size());
    run(trials, [&](Index job, std::size_t k, const double* change) {
      const Trial& trial = trials[job];
      const Shape& shape = problem_.outputs[k].shape;
      const Evidence& before = evidence[trial.axis];
      Response response =
          before.empty() ? Response{false, std::vector(shape.rank(), true)} : before[k];
      for (int axis = 0; axis < shape.rank(); ++axis) {
        response.follows[axis] = response.follows[axis] && shape[axis] == trial.chosen.size() &&
                                 keeps_to(trial.slices_of(shape, axis), shape, change);
      }
      response.moved =
          response.moved || executor_.reduce(shape.size(), pass::FindNonzero{change}).count > 0;
      seen[job].push_back(std::move(response));
    });
    for (std::size_t job = 0; job < trials.size(); ++job) {
      Evidence& all = evidence[trials[job].axis];
      if (all.empty()) all = seen[job];
      for (std::size_t k = 0; k < all.size(); ++k) {
        all[k].moved = all[k].moved || seen[job][k].moved;
        for (std::size_t axis = 0; axis < all[k].follows.size(); ++axis)
          all[k].follows[axis] = all[k].follows[axis] && seen[job][k].follows[axis];
      }
    }
  }

  std::optional<Split> split_of(int axis, const std::vector<Evidence>& evidence) const {
    Split split{axis, {}};
    for (const Response& response : evidence[axis]) {
      // Where several axes fit, as when little moves, prefer the one that broadcasting pairs.
      const int rank = static_cast<int>(response.follows.size());
      const int paired = axis + rank - shape_.rank();
      int follower = -1;
      for (int candidate = 0; candidate < rank; ++candidate) {
        if ((follower < 0 || candidate == paired) && response.follows[candidate])
          follower = candidate;
      }
      if (follower < 0 && response.moved) return std::nullopt;
      split.output_axes.push_back(follower);
    }
    return split;
  }

  Oracle& oracle_;
  const Problem& problem_;
  const Executor& executor_;
  int input_;
  const Shape& shape_;
  double spacing_;
};

Index colours_for(const Window& window, Index extent) {
  Index colours = 1;
  for (Index index = 0; index + colours < extent / window.tile; ++index) {
    while (window.reach_of(index + colours).first <= window.reach_of(index).last) ++colours;
  }
  return std::min(colours, extent / window.tile);
}

// The outputs that one tile of each colour reaches, over all outputs. It bounds the lists that the
// blocks keep. It is large for long windows, as a norm seems to have where most of its upstream
// gradient is zero.
double overlap_of(const Structure& structure, const Shape& output) {
  double overlap = 1;
  for (const Window& window : structure.windows) {
    const auto [first, last] = window.reach_of(0);
    overlap *= static_cast<double>(window.colours * (last - first + 1)) /
               static_cast<double>(output[window.axis]);
  }
  return overlap;
}

// The shortest tile from `least` on that has the fewest colours, among those that are not much
// longer. It must divide the axis.
void choose_tile(Window& window, Index extent, Index least) {
  const Index span =
      (window.reach.last - window.reach.first + 1) * window.step / window.output_step;
  Window best = window;
  best.colours = colours_for(best, extent);
  for (window.tile = 2; window.tile <= 8 * std::max(least, span); ++window.tile) {
    if (extent % window.tile != 0 || window.tile == extent) continue;
    window.colours = colours_for(window, extent);
    if (window.colours < best.colours || (window.colours == best.colours && best.tile < least))
      best = window;
  }
  window = best;
}

}  // namespace

double trial_spacing(const Problem& problem, const Survey& survey) {
  return std::max({survey.spacing, kLeastSpacing, 2 * std::sqrt(problem.forward.unit)});
}

Blocks find_blocks(Oracle& oracle, int input, double spacing) {
  return {oracle.problem(), input, {Prober(oracle, input, spacing).find_splits()}};
}

std::vector<Split> find_splits(Oracle& oracle, int input) {
  return Prober(oracle, input, kLeastSpacing).find_splits();
}

Index count_moved_outputs(Oracle& oracle, int input, Index element) {
  const Problem& problem = oracle.problem();
  const Segments alone{.count = 1, .length = 1, .origin = element};
  Index count = 0;
  oracle.in_double().run(
      input, 1,
      [&](Index, double* distances) {
        problem.executor.for_each(
            alone,
            pass::Nudge{
                problem.inputs[input].coordinates, {}, problem.random, kLeastSpacing, distances});
      },
      [&](Index, const DeviceArray<double>&, Index moved) { count = moved; },
      [&](Index) { return alone; });
  return count;
}

std::optional<Blocks> find_tiles(Oracle& oracle, int input, double spacing, const Blocks& blocks,
                                 Index size) {
  Structure structure = blocks.structure();
  Prober(oracle, input, spacing).find_windows(structure);
  if (structure.windows.empty()) return std::nullopt;
  const Shape& shape = oracle.problem().inputs[input].shape;
  Index members = blocks.size();
  for (const Window& window : structure.windows) members /= shape[window.axis];
  auto left = static_cast<double>(structure.windows.size());
  for (Window& window : structure.windows) {
    const double wanted = static_cast<double>(size) / static_cast<double>(members);
    choose_tile(window, shape[window.axis], std::lround(std::pow(wanted, 1 / left--)));
    members *= window.tile;
  }
  if (overlap_of(structure, oracle.problem().outputs[structure.windowed_output].shape) >
      kMostOverlap)
    return std::nullopt;
  return Blocks(oracle.problem(), input, std::move(structure));
}

}  // namespace gradcheck::detail
