#include <algorithm>
#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/runner/fuzz/drawing.hpp>

namespace gradcheck::detail {
namespace {

// Larger cases cost up to a thousand times more, so they are as much rarer as keeps the time spent
// on each class about the same.
struct SizeClass {
  double share;
  /// How many extents are enlarged, to between 2^least_octave and 2^most_octave.
  int enlarged;
  int least_octave;
  int most_octave;
  Index max_elements;
};
constexpr SizeClass kSmall{1, 0, 0, 0, 512};
constexpr std::array kSizeClasses{
    SizeClass{0.004, 1, 16, 16, FuzzDraw::kAnyExtent}, SizeClass{0.004, 1, 11, 15, 1 << 17},
    SizeClass{0.008, 2, 5, 8, 1 << 17}, SizeClass{0.03, 1, 8, 10, 1 << 13},
    SizeClass{0.12, 1, 4, 7, 1 << 11}};
// Around the blocks of quantised formats, from 16 to 128.
constexpr SizeClass kBlockEdges{0.25, 2, 4, 7, 1 << 13};
constexpr Index kAttemptsPerClass = 32;
constexpr Index kAttempts = 512;
// Above this, a case gets no property but the default ones and LayoutInvariance.
constexpr Index kLargestForOtherProperties = 1024;

bool quantises(const Op& op, DType dtype) {
  return OpDefinition::of(op).quantised || OpDefinition::of(op).surrogate || size_of(dtype) == 1;
}

SizeClass drawn_class(Random random, bool has_blocks) {
  if (has_blocks && random.uniform(1) < kBlockEdges.share) return kBlockEdges;
  double share = random.uniform(0);
  for (const SizeClass& size : kSizeClasses) {
    share -= size.share;
    if (share < 0) return size;
  }
  return kSmall;
}

Index next_prime(Index from) {
  for (Index divisor = 2; divisor * divisor <= from; ++divisor) {
    if (from % divisor == 0) return next_prime(from + 1);
  }
  return from;
}

Index large_extent(const SizeClass& size, Random random) {
  const Index power =
      Index{1} << (size.least_octave + random.below(size.most_octave - size.least_octave + 1, 0));
  const Index beyond = power + random.below(power / 2, 1);
  return std::array{power - 1,          power,
                    power + 1,          power + 1,
                    next_prime(beyond), power * 3 / 2 + random.below(2, 1)}[random.below(6, 2)];
}

// The other extents become tiny, to leave the room.
Choices enlarged(Choices choices, const SizeClass& size, Random random) {
  std::vector<Index*> extents;
  for (auto& entry : choices) {
    if (entry.second.kind != Choice::Kind::Extents) continue;
    for (Index& extent : entry.second.values) {
      extent = 1 + (extent + 2) % 3;
      extents.push_back(&extent);
    }
  }
  const std::vector<Index> order = random.permutation(std::ssize(extents));
  for (Index i = 0; i < std::min<Index>(size.enlarged, std::ssize(order)); ++i)
    *extents[order[i]] = large_extent(size, random.stream(i));
  return choices;
}

std::vector<AttrValue> known_values(const Op& op, const std::string& name) {
  std::vector<AttrValue> values{op.default_attrs().at(name)};
  if (const bool* const flag = std::get_if<bool>(&values[0].variant())) return {*flag, !*flag};
  for (const Example& example : op.examples()) {
    if (example.attrs.contains(name)) values.push_back(example.attrs.at(name));
  }
  return values;
}

}  // namespace

CaseDrawer::CaseDrawer(Op op, DType dtype, Device device, const DrawSettings& settings)
    : op_(std::move(op)), dtype_(dtype), device_(device), settings_(settings) {}

double CaseDrawer::largest_magnitude() const {
  const DType dtype = real_dtype(dtype_);
  double largest = largest_drawn(Domain::normal(), dtype, settings_.magnitude);
  for (const InputDeclaration& input : OpDefinition::of(op_).inputs)
    largest = std::max(largest, largest_drawn(input.domain, dtype, settings_.magnitude));
  return std::min(largest, float_format(dtype).largest);
}

Example CaseDrawer::example_from(Chooser& chooser) const {
  const OpDefinition& op = OpDefinition::of(op_);
  const FuzzDraw draw(op_, chooser);
  Example example = op.fuzz_shapes(draw);
  Attrs attrs = op.attrs;
  for (const auto& [name, value] : example.attrs) attrs.replace(name, value);
  for (const auto& attr : op.attrs) {
    const std::string& name = attr.first;
    if (settings_.attrs.contains(name)) {
      attrs.replace(name, settings_.attrs.at(name));
    } else if (const auto declared = op.attr_choices.find(name);
               declared != op.attr_choices.end()) {
      attrs.replace(name, draw.one_of("attribute " + name, declared->second));
    } else if (!example.attrs.contains(name)) {
      attrs.replace(name, draw.one_of("attribute " + name, known_values(op_, name)));
    }
  }
  return {std::move(example.shapes), std::move(attrs)};
}

Signature CaseDrawer::signature_of(const Example& example, Index max_elements) const {
  Signature signature(op_, dtype_, example.shapes, example.attrs);
  max_elements = std::min(max_elements, settings_.max_elements);
  if (total_size(signature.inputs) + total_size(signature.outputs) > max_elements)
    throw_error("shapes {} have over {} elements, with the outputs", format_shapes(example.shapes),
                max_elements);
  return signature;
}

Drawn CaseDrawer::draw(Index number) const {
  const Random random =
      Random(settings_.seed).stream(op_.name()).stream(to_string(dtype_)).stream(number);
  std::string refusal;
  for (Index attempt = 0; attempt < kAttempts; ++attempt) {
    const Random own = random.stream(attempt);
    const SizeClass size = attempt < kAttemptsPerClass
                               ? drawn_class(random.stream("size"), quantises(op_, dtype_))
                               : kSmall;
    try {
      Chooser chooser({}, own);
      Example example = example_from(chooser);
      if (size.enlarged > 0) {
        chooser = Chooser(enlarged(chooser.made(), size, own.stream("enlarged")), own);
        example = example_from(chooser);
      }
      // An op may have no small case.
      const Signature signature = signature_of(
          example, attempt < 2 * kAttemptsPerClass ? size.max_elements : FuzzDraw::kAnyExtent);
      Trial trial{op_.name(),
                  dtype_,
                  device_,
                  std::move(example),
                  random.bits(-1) >> 44U,
                  settings_.properties,
                  settings_.config};
      draw_values(trial, signature, random.stream("values"));
      draw_property(trial, total_size(signature.inputs), random.stream("property"));
      return {std::move(trial), chooser.made()};
    } catch (const std::exception& error) {
      refusal = error.what();
    }
  }
  throw_error(
      "{}: it takes none of {} drawn shapes; say how to draw them with with_fuzz_shapes(). The "
      "last: {}",
      op_.name(), kAttempts, refusal);
}

std::optional<Drawn> CaseDrawer::with_choices(Drawn drawn, const Choices& choices) const {
  try {
    Chooser chooser(choices);
    drawn.trial.example = example_from(chooser);
    drawn.trial.patterns.resize(
        signature_of(drawn.trial.example, FuzzDraw::kAnyExtent).inputs.size());
    drawn.choices = chooser.made();
    return drawn;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// A third of the cases keep the usual inputs, since harsh values can hide a fault of the shape.
void CaseDrawer::draw_values(Trial& trial, const Signature& signature, Random random) const {
  const Index mode = random.below(6, -1);
  for (Index i = 0; i < std::ssize(signature.inputs); ++i) {
    const bool is_shared = mode == 2;
    const bool is_usual =
        mode < 2 || (!is_shared && signature.inputs.size() > 1 && random.below(3, i) == 0);
    trial.patterns.push_back(
        is_usual ? ValuePattern()
                 : ValuePattern::draw_for_input(signature.inputs[i], settings_.magnitude,
                                                random.stream(is_shared ? 0 : i)));
  }
  if (random.below(4, -2) == 0)
    trial.upstream_pattern = ValuePattern::draw_for_upstream(random.stream("upstream"));
  if (!quantises(op_, dtype_) || random.below(3, -3) > 0) return;
  const ValuePattern pattern = ValuePattern::draw_for_quantiser(random.stream("quantiser"));
  for (Index i = 0; i < std::ssize(signature.inputs); ++i) {
    const InputSlot& input = signature.inputs[i];
    if (is_float(input.dtype) && input.domain.is_free()) trial.patterns[i] = pattern;
  }
  if (random.below(2, -4) == 0) trial.upstream_pattern = pattern;
}

// One of those that every right kernel has, as far as the op gives it something to look at.
void CaseDrawer::draw_property(Trial& trial, Index elements, Random random) const {
  const Promises promises = op_.promises(dtype_, device_);
  const bool is_small = elements <= kLargestForOtherProperties;
  const bool has_layouts = !promises.layouts.empty() || !promises.upstream_layouts.empty();
  const std::array<std::pair<const GradientProperty*, bool>, 6> options{
      {{&GradientProperty::LayoutInvariance, has_layouts},
       {&GradientProperty::LayoutInvariance, has_layouts},
       {&GradientProperty::Determinism, promises.is_deterministic},
       {&GradientProperty::PartialGradients, is_small && trial.example.shapes.size() > 1},
       {&GradientProperty::ForwardMode, is_small && op_.jvp(dtype_, device_)},
       {&GradientProperty::SecondOrder, is_small && op_.double_backward(dtype_, device_)}}};
  const std::size_t drawn = random.below(2 * options.size(), 0);
  if (drawn < options.size() && options[drawn].second &&
      std::ranges::count(trial.properties, options[drawn].first->name()) == 0)
    trial.properties.push_back(options[drawn].first->name());
}

}  // namespace gradcheck::detail
