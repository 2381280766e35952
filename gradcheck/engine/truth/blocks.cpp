#include <algorithm>
#include <map>

#include <gradcheck/engine/truth/blocks.hpp>

namespace gradcheck::detail {
namespace {

using Indices = std::vector<Index>;

// Every sum of one multiple of each stride, the first axis slowest.
Indices lattice(const Indices& extents, const Indices& strides) {
  Indices points{0};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    Indices finer;
    finer.reserve(points.size() * extents[axis]);
    for (const Index point : points) {
      for (Index i = 0; i < extents[axis]; ++i) finer.push_back(point + i * strides[axis]);
    }
    points = std::move(finer);
  }
  return points;
}

// Whether that lattice is 0, `spacing`, twice that, and so on.
bool is_even(const Indices& extents, const Indices& strides, Index spacing) {
  for (Index axis = std::ssize(strides) - 1; axis >= 0; --axis) {
    if (extents[axis] > 1 && strides[axis] != spacing) return false;
    spacing *= extents[axis];
  }
  return true;
}

template <class T>
const T* on_host_or_null(const Mirrored<T>& list) {
  return list.size() == 0 ? nullptr : list.on_host().data();
}

template <class T>
Mirrored<T> mirrored_unless_empty(const Executor& executor, std::vector<T> list) {
  return list.empty() ? Mirrored<T>() : Mirrored<T>(executor, std::move(list));
}

}  // namespace

Blocks::OutputLayout::OutputLayout(const Executor& executor, Segments segments, Indices own_starts,
                                   Indices own_offsets, std::vector<Span> own_spans)
    : starts(mirrored_unless_empty(executor, std::move(own_starts))),
      offsets(mirrored_unless_empty(executor, std::move(own_offsets))),
      spans(mirrored_unless_empty(executor, std::move(own_spans))),
      on_host(segments),
      for_passes(segments) {
  on_host.starts = on_host_or_null(starts);
  on_host.offsets = on_host_or_null(offsets);
  on_host.spans = on_host_or_null(spans);
  for_passes.starts = starts.for_passes();
  for_passes.offsets = offsets.for_passes();
  for_passes.spans = spans.for_passes();
}

Blocks::Blocks(const Problem& problem, int input, Structure structure)
    : executor_(problem.executor),
      shape_(problem.inputs[input].shape),
      structure_(std::move(structure)),
      extents_(shape_.rank() == 0 ? Indices{1} : shape_.extents()) {
  for (const Split& split : structure_.splits) extents_[split.axis] = 1;
  for (const Window& window : structure_.windows) extents_[window.axis] = window.tile;
  offsets_ = {executor_, lattice(extents_, shape_.strides())};
  Indices across = shape_.extents();
  Indices strides = shape_.strides();
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    across[axis] /= extents_[axis];
    strides[axis] *= extents_[axis];
  }
  block_strides_ = Shape(across).strides();
  if (!is_even(across, strides, size())) starts_ = {executor_, lattice(across, strides)};
  assign_colours();

  Index first = 0;
  for (std::size_t k = 0; k < problem.outputs.size(); ++k) {
    const Shape& shape = problem.outputs[k].shape;
    const auto is_followed = [&](const Split& split) { return split.output_axes[k] >= 0; };
    if (!structure_.windows.empty()) {
      if (k == structure_.windowed_output) outputs_.push_back(lay_out_windows(shape, first));
    } else if (std::ranges::all_of(structure_.splits, is_followed)) {
      outputs_.push_back(lay_out(k, shape, first));
    }
    first += shape.size();
  }
}

void Blocks::assign_colours() {
  for (const Window& window : structure_.windows) {
    colours_.resize(count());
    for (Index block = 0; block < count(); ++block)
      colours_[block] += index_along(window.axis, block) % window.colours * colour_count_;
    colour_count_ *= window.colours;
  }
}

Blocks::OutputLayout Blocks::lay_out(std::size_t output, const Shape& shape, Index first) const {
  // Several input axes may share a follower, as in a diagonal. Then some blocks have no outputs.
  Indices across(shape.rank(), 1);
  Indices within = shape.extents();
  Indices strides_among_blocks(shape.rank());
  for (const Split& split : structure_.splits) {
    const int follower = split.output_axes[output];
    across[follower] = shape[follower];
    within[follower] = 1;
    strides_among_blocks[follower] += block_strides_[split.axis];
  }
  const Segments segments{.count = count(), .length = Shape(within).size(), .origin = first};
  if (Shape(across).size() == count() && is_even(across, strides_among_blocks, 1) &&
      is_even(across, shape.strides(), segments.length))
    return {executor_, segments};
  const Indices blocks = lattice(across, strides_among_blocks);
  const Indices positions = lattice(across, shape.strides());
  Indices starts(count(), -1);
  for (std::size_t i = 0; i < blocks.size(); ++i) starts[blocks[i]] = first + positions[i];
  return {executor_, segments, std::move(starts), lattice(within, shape.strides())};
}

// A tile reaches a box of outputs, which the tensor's edges may cut.
Blocks::OutputLayout Blocks::lay_out_windows(const Shape& shape, Index first) const {
  const Indices strides = shape.strides();
  Indices starts(count(), first);
  Indices offsets;
  std::vector<Span> spans;
  std::map<Indices, Span> span_of_box;
  Segments segments{.count = count()};
  Indices box = shape.extents();
  for (Index block = 0; block < count(); ++block) {
    for (const Split& split : structure_.splits) {
      const int follower = split.output_axes[structure_.windowed_output];
      box[follower] = 1;
      starts[block] += index_along(split.axis, block) * strides[follower];
    }
    for (const Window& window : structure_.windows) {
      const pass::IndexRange reach = window.reach_of(index_along(window.axis, block));
      const Index begin = std::clamp<Index>(reach.first, 0, shape[window.axis]);
      box[window.axis] = std::clamp(reach.last + 1, begin, shape[window.axis]) - begin;
      starts[block] += begin * strides[window.axis];
    }
    const auto [found, is_new] = span_of_box.try_emplace(box);
    if (is_new) {
      const Indices own = lattice(box, strides);
      found->second = {std::ssize(offsets), std::ssize(own)};
      offsets.insert(offsets.end(), own.begin(), own.end());
      segments.length = std::max(segments.length, std::ssize(own));
    }
    spans.push_back(found->second);
  }
  return {executor_, segments, std::move(starts), std::move(offsets), std::move(spans)};
}

Segments Blocks::elements() const {
  return {.count = count(),
          .length = size(),
          .starts = starts_.for_passes(),
          .offsets = starts_.size() == 0 ? nullptr : offsets_.for_passes()};
}

Direction Blocks::direction_of_element(Index element) const {
  const Index block = block_of_element(element);
  const Indices& offsets = offsets_.on_host();
  const Index member = std::ranges::lower_bound(offsets, element - start(block)) - offsets.begin();
  return {block, member, member + 1};
}

Indices Blocks::outputs_of(Index block) const {
  Indices positions;
  visit_outputs(block, [&](Index position) { positions.push_back(position); });
  return positions;
}

Index Blocks::block_of_element(Index element) const {
  if (starts_.size() == 0) return element / size();
  Index block = 0;
  for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
    block += element % shape_[axis] / extents_[axis] * block_strides_[axis];
    element /= shape_[axis];
  }
  return block;
}

}  // namespace gradcheck::detail
