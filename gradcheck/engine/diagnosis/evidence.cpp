#include <algorithm>
#include <unordered_map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/evidence.hpp>
#include <gradcheck/engine/truth/packing.hpp>
#include <gradcheck/engine/truth/structure.hpp>
#include <gradcheck/engine/truth/thinning.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kFewestProbes = 8;
constexpr Index kMostProbes = 64;
constexpr Index kLargestSample = 8192;

using Position = std::function<Index(Index)>;

// From an element of `to` to that of `from`, which lies along its last axes, or else its first.
std::optional<Position> alignment(const Shape& from, const Shape& to) {
  if (from == to) return [](Index element) { return element; };
  if (from.size() < 2 || from.rank() > to.rank()) return std::nullopt;
  for (const int first : {to.rank() - from.rank(), 0}) {
    bool fits = true;
    for (int axis = 0; axis < from.rank(); ++axis)
      fits = fits && (from[axis] == 1 || from[axis] == to[first + axis]);
    if (!fits) continue;
    return [from, first, strides = to.strides()](Index element) {
      Index position = 0;
      for (int axis = 0; axis < from.rank(); ++axis)
        position = position * from[axis] + element / strides[first + axis] % from[axis];
      return position;
    };
  }
  return std::nullopt;
}

std::vector<Feature> features_of(const FailedGradient& failed, bool has_outputs) {
  const Shape& shape = failed.gradient.shape();
  std::vector<Feature> features;
  const auto add = [&](std::string name, Feature::Kind kind, const Shape& own,
                       const auto& value_at) {
    if (const std::optional<Position> position = alignment(own, shape)) {
      features.push_back({std::move(name), kind, own == shape,
                          [=](Index element) { return value_at((*position)(element)); }});
    }
  };
  const auto of_tensor = [](const Tensor& tensor) {
    return [&tensor](Index position) { return tensor.at(position); };
  };
  const auto add_input = [&](int input) {
    const Slot& slot = failed.signature.inputs[input];
    add(slot.name, is_float(slot.dtype) ? Feature::Kind::Input : Feature::Kind::Integers,
        slot.shape, of_tensor(failed.inputs[input]));
  };
  add_input(failed.input);
  for (int input = 0; input < std::ssize(failed.inputs); ++input) {
    if (input != failed.input) add_input(input);
  }
  const std::vector<Slot>& outputs = failed.signature.outputs;
  Index first = 0;
  for (std::size_t k = 0; k < outputs.size(); first += outputs[k++].shape.size()) {
    const Slot& slot = outputs[k];
    if (!is_float(slot.dtype)) continue;
    add(outputs.size() == 1 ? "the upstream gradient" : "the upstream gradient of " + slot.name,
        Feature::Kind::Upstream, slot.shape, of_tensor(failed.upstream[k]));
    if (!has_outputs) continue;
    add(outputs.size() == 1 ? "the output" : slot.name, Feature::Kind::Output, slot.shape,
        [first, values = failed.oracle.outputs().on_host()](Index position) {
          return values.data()[first + position];
        });
  }
  return features;
}

}  // namespace

struct Evidence::Instruments {
  Instruments(const FailedGradient& failed, const Clues& clues)
      : survey(failed.oracle, failed.input),
        blocks(clues.splits ? Blocks(failed.oracle.problem(), failed.input, {*clues.splits})
                            : find_blocks(failed.oracle, failed.input,
                                          trial_spacing(failed.oracle.problem(), survey))),
        differentiator(failed.oracle, failed.input, survey, blocks, clues.is_in_real),
        candidate{failed.gradient},
        kernel(failed.oracle.problem().executor.widen({&failed.gradient, 1})),
        subject{failed.oracle,
                failed.input,
                failed.oracle.problem().inputs[failed.input],
                survey,
                blocks,
                differentiator,
                failed.model,
                candidate,
                kernel,
                failed.oracle.problem().random.stream("diagnosis")} {}

  Survey survey;
  Blocks blocks;
  Differentiator differentiator;
  Candidate candidate;
  DeviceArray<double> kernel;
  Subject subject;
};

Evidence::Evidence(const FailedGradient& failed, Clues clues)
    : failed_(failed), clues_(std::move(clues)) {
  const std::vector<Index> positions = failed.gradient.non_finite_positions();
  is_finite_ = positions.empty();
  features_ = features_of(failed, is_finite_ && failed.oracle.problem().weighted_outputs > 0);
  if (is_finite_) {
    for (const Known& known : clues_.known) tried_.insert(known.element);
    return;
  }
  clues_ = {.is_by_element = true};
  measure(even_sample(shape().size(), kKeptElements), true);
  std::vector<Index> some = even_sample(std::ssize(positions), kKeptElements);
  for (Index& k : some) k = positions[k];
  learn(some, 0);
}

Evidence::~Evidence() = default;

Evidence::Instruments& Evidence::instruments() {
  if (!instruments_) instruments_ = std::make_unique<Instruments>(failed_, clues_);
  return *instruments_;
}

const Blocks& Evidence::blocks() { return instruments().blocks; }
const Survey& Evidence::survey() { return instruments().survey; }

std::string Evidence::name_axis(int axis) const {
  const bool is_parts =
      failed_.signature.inputs[failed_.input].is_complex && axis == shape().rank() - 1;
  return is_parts ? "the two parts" : fmt::format("axis {}", axis);
}

void Evidence::measure(std::span<const Index> elements, bool are_sampled) {
  tried_.insert(elements.begin(), elements.end());
  if (!is_finite_) {
    for (const Index i : elements) {
      const bool is_right = std::isfinite(failed_.gradient.at(i));
      clues_.known.push_back({i, is_right ? 0 : HUGE_VAL, 0, 1, are_sampled});
    }
    return;
  }
  // Single elements of a constrained input have no gradient of their own.
  if (elements.empty() || failed_.oracle.problem().inputs[failed_.input].is_constrained) return;
  const Subject& subject = instruments().subject;
  for (const Measured& measured : measure_elements(subject, elements, subject.accuracy())) {
    if (const auto known = known_from(subject, measured, are_sampled))
      clues_.known.push_back(*known);
  }
}

void Evidence::learn(std::span<const Index> elements, Index probes) {
  std::unordered_map<Index, Index> taken;
  std::vector<Index> chosen;
  for (const Index i : elements) {
    if (knows(i) || (is_finite_ && taken[blocks().block_of_element(i)]++ >= probes)) continue;
    tried_.insert(i);
    chosen.push_back(i);
  }
  measure(chosen, false);
}

void Evidence::sample() {
  if (clues_.is_by_element || failed_.oracle.problem().weighted_outputs == 0) return;
  // A probe of a noisy function takes several times as many evaluations.
  const Index probes =
      std::clamp(affordable_probes(failed_.oracle.problem(), clues_.is_in_real), kFewestProbes,
                 survey().is_noisy() ? 2 * kFewestProbes : kMostProbes);
  const Blocks& blocks = this->blocks();
  std::unordered_set<Index> drawn;
  std::vector<Index> elements;
  const Index per_block =
      std::min({probes, blocks.size(), std::max(kFewestProbes, kLargestSample / blocks.count())});
  for (const Index block : even_sample(blocks.count(), kLargestSample / per_block)) {
    const Random random = this->random().stream("sample").stream(block);
    for (Index k = 0; k < per_block; ++k) {
      const Index first = k * blocks.size() / per_block;
      const Index member = first + random.below((k + 1) * blocks.size() / per_block - first, k);
      const Index element = blocks.start(block) + blocks.offsets()[member];
      if (knows(element)) {
        drawn.insert(element);
      } else {
        elements.push_back(element);
      }
    }
  }
  for (Known& known : clues_.known) known.is_sampled = drawn.contains(known.element);
  measure(elements, true);
}

Knowns worst_of(const Knowns& known, Index count) {
  Knowns wrong = those_of(known, [](const Known& each) { return each.budget_used() > 0.5; });
  std::ranges::sort(wrong, std::greater(), &Known::budget_used);
  wrong.resize(std::min(std::ssize(wrong), count));
  return wrong;
}

Knowns some_of(const Knowns& known, Index count) {
  Knowns some;
  for (const Index k : even_sample(std::ssize(known), count)) some.push_back(known[k]);
  return some;
}

}  // namespace gradcheck::detail
