#include <algorithm>
#include <bit>

#include <gradcheck/engine/plan/sparse_upstream.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// A term may be small by chance, so the ends, where most faults are, go to several lanes.
constexpr Index kTriesOfEnds = 4;
constexpr Index kRepeats = 2 * (kTriesOfEnds - 1);
// A sum of so few terms shows each of them well enough.
constexpr Index kFewTerms = 4;

Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

// Nothing if the input does not reach the output.
std::optional<std::vector<bool>> summed_axes(const Structure& structure, int output, int rank) {
  std::vector<bool> is_summed(rank, true);
  for (const Split& split : structure.splits) {
    if (split.output_axes[output] < 0) return std::nullopt;
    is_summed[split.output_axes[output]] = false;
  }
  return is_summed;
}

// The position of the nth element among those whose other axes are at 0.
Index offset_along(const Shape& shape, const std::vector<bool>& is_summed, bool summed, Index n) {
  Index offset = 0;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) {
    if (is_summed[axis] != summed) continue;
    offset += n % shape[axis] * stride;
    n /= shape[axis];
  }
  return offset;
}

void add(std::vector<SparseUpstream>& plan, const SparseUpstream& wanted, int input,
         const Reach& reach) {
  const auto same = std::ranges::find_if(plan, [&](const SparseUpstream& each) {
    return each.output == wanted.output && each.is_summed == wanted.is_summed &&
           each.kept == wanted.kept;
  });
  (same == plan.end() ? plan.emplace_back(wanted) : *same).focus[input] = reach;
}

}  // namespace

std::vector<Index> places_by_risk(Index length, Index count, Random random) {
  std::vector<Index> places;
  std::vector<bool> is_taken(length);
  const auto take = [&](Index place) {
    if (std::ssize(places) == count || place < 0 || place >= length || is_taken[place]) return;
    is_taken[place] = true;
    places.push_back(place);
  };
  // With few to give, other places matter more.
  for (Index tries = 1; tries < kTriesOfEnds && 8 * tries < count; ++tries)
    places.insert(places.end(), {length - 1, 0});
  take(length - 1);
  take(0);
  for (auto tile = static_cast<Index>(std::bit_floor<std::uint64_t>(length)); tile >= 16;
       tile /= 2) {
    // A split of the sum has its edges at equal shares, and a loop at multiples of its tile.
    for (const Index step : {tile, divide_up(length, 2 * divide_up(length, 2 * tile))}) {
      for (Index edge = (length - 1) / step * step; edge > 0; edge -= step) {
        take(edge);
        take(edge - 1);
      }
    }
  }
  if (std::ssize(places) == count) return places;
  for (const Index place : random.permutation(length)) take(place);
  return places;
}

Index SparseUpstream::lane_length(const Shape& shape) const {
  Index length = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) length *= is_summed[axis] ? shape[axis] : 1;
  return length;
}

Index SparseUpstream::places_covered(const Shape& shape) const {
  const Index length = lane_length(shape);
  std::vector<Index> places = places_by_risk(length, shape.size() / length * kept, Random(0));
  std::ranges::sort(places);
  return std::unique(places.begin(), places.end()) - places.begin();
}

std::vector<Tensor> SparseUpstream::draw(const CasePoint& point) const {
  const Random random = point.random.stream("sparse").stream(kept);
  const Shape& shape = point.signature.outputs[output].shape;
  const Index length = lane_length(shape);
  const Index lanes = shape.size() / length;
  const std::vector<Index> places = places_by_risk(length, lanes * kept, random.stream("places"));
  std::vector<Tensor> upstream;
  upstream.reserve(point.upstream.size());
  for (const Slot& slot : point.signature.outputs) upstream.emplace_back(slot.dtype, slot.shape);
  // Values of one magnitude are exact in any block.
  const double exact = point.quantiser_fit == QuantiserFit::Exact
                           ? largest_magnitude(std::vector{point.upstream[output]})
                           : 0;
  dispatch_any_float(upstream[output].dtype(), [&]<class T>(T) {
    T* const values = upstream[output].data<T>();
    for (Index turn = 0; turn < lanes * kept; ++turn) {
      const Index i = offset_along(shape, is_summed, false, turn % lanes) +
                      offset_along(shape, is_summed, true, places[turn % std::ssize(places)]);
      if (point.upstream[output].at(i) != 0)
        values[i] = static_cast<T>(random.sign(i) * (exact > 0 ? exact : 0.5 + random.uniform(i)));
    }
  });
  return upstream;
}

bool hides_terms(Index terms, double resolution) {
  return terms >= kPolicy.shortest_sparse_sum && static_cast<double>(terms) * resolution >= 1;
}

std::vector<SparseUpstream> plan_sparse_upstreams(const Signature& signature,
                                                  const std::vector<InputFindings>& findings) {
  std::vector<SparseUpstream> plan;
  for (int input = 0; input < std::ssize(findings); ++input) {
    const InputFindings& found = findings[input];
    // A single term may show what is wrong with elements that were far off, and yet undecided.
    const bool is_open = found.judgement.reason == Reason::IllConditioned ||
                         found.judgement.reason == Reason::EvaluationsSpent;
    const double resolution = found.judgement.resolution.value_or(is_open ? 1 : 0);
    for (int output = 0; output < std::ssize(signature.outputs); ++output) {
      const Shape& shape = signature.outputs[output].shape;
      const auto is_summed = summed_axes(found.reach.structure, output, shape.rank());
      if (!is_summed || !is_float(signature.outputs[output].dtype)) continue;
      const Index length = SparseUpstream{output, *is_summed, 0}.lane_length(shape);
      const Index terms = std::min(found.term_count, length);
      if (shape.size() == 0 || !hides_terms(terms, resolution)) continue;
      // An element may reach only a part of its lane, as a convolution's does.
      const Index per_term = length / terms;
      const Index to_cover = divide_up(length + kRepeats, shape.size() / length * per_term);
      const Index most = std::min({to_cover, kPolicy.sparse_terms, terms / 2});
      if (most > kFewTerms) add(plan, {output, *is_summed, per_term}, input, found.reach);
      add(plan, {output, *is_summed, most * per_term}, input, found.reach);
    }
  }
  return plan;
}

}  // namespace gradcheck::detail
