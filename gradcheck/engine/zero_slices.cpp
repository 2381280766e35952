#include <algorithm>
#include <cmath>

#include <gradcheck/engine/packing.hpp>
#include <gradcheck/engine/suspects.hpp>
#include <gradcheck/engine/zero_slices.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kShortestSlice = 8;

class ZeroSlices {
 public:
  explicit ZeroSlices(const Tensor& gradient)
      : size_(gradient.size()), width_(gradient.shape()[-1]), height_(size_ / width_) {
    const auto is_zero = [&](Index first, Index count, Index stride) {
      for (Index k = 0; k < count; ++k) {
        if (gradient.at(first + k * stride) != 0) return false;
      }
      return count >= kShortestSlice;
    };
    for (Index row = 0; row < height_; ++row) {
      if (is_zero(row * width_, width_, 1)) rows_.push_back(row);
    }
    for (Index column = 0; column < width_ && height_ >= kShortestSlice; ++column) {
      if (is_zero(column, height_, width_)) columns_.push_back(column);
    }
    has_tail_ = height_ < kShortestSlice && is_zero(size_ - kShortestSlice, kShortestSlice, 1);
  }

  bool empty() const { return rows_.empty() && columns_.empty() && !has_tail_; }

  bool contains(Index i) const {
    return std::ranges::binary_search(rows_, i / width_) ||
           std::ranges::binary_search(columns_, i % width_) ||
           (has_tail_ && i >= size_ - kShortestSlice);
  }

  /// From the first and last slices, where faults gather, and from some between.
  std::vector<Index> sample(Random random) const {
    std::vector<Index> elements;
    for (Index draw = 0; draw < 6; ++draw) {
      const auto pick = [&](const std::vector<Index>& slices) {
        return draw < 2    ? slices.back()
               : draw == 2 ? slices.front()
                           : slices[random.below(std::ssize(slices), ~draw)];
      };
      if (!rows_.empty()) elements.push_back(pick(rows_) * width_ + random.below(width_, draw));
      if (!columns_.empty())
        elements.push_back(random.below(height_, draw) * width_ + pick(columns_));
      if (has_tail_ && draw < 2) elements.push_back(size_ - 1 - draw);
    }
    std::ranges::sort(elements);
    elements.erase(std::unique(elements.begin(), elements.end()), elements.end());
    return elements;
  }

 private:
  Index size_;
  Index width_;
  Index height_;
  std::vector<Index> rows_;
  std::vector<Index> columns_;
  bool has_tail_ = false;
};

}  // namespace

std::vector<WrongElement> find_lost_slices(const Subject& subject, const Screening& screening) {
  const BudgetRule& rule = subject.model.rule();
  if (rule.unit <= kF32Unit || rule.is_fixed || subject.variable.size() < kShortestSlice) return {};
  const ZeroSlices slices(subject.candidate.gradient);
  if (slices.empty()) return {};

  // What cancels inside the kernel does so in f32.
  ErrorModel model = subject.model;
  model.set_typical(rule.typical * kWideElement * kF32Unit / rule.element_unit);
  const Subject strict = subject.with_model(model);
  std::vector<Measured> elements;
  if (screening.is_by_element()) {
    std::ranges::copy_if(
        screening.elements, std::back_inserter(elements),
        [&](const Measured& measured) { return slices.contains(measured.element); });
  } else {
    elements = measure_elements(subject, slices.sample(subject.random.stream("zeros")),
                                subject.accuracy());
  }
  std::erase_if(elements, [](const Measured& measured) { return measured.truth.kink; });
  // At a large input, the gradient changes over a length to match, as a normalised row's does.
  const HostCoordinates x(subject.variable);
  for (Measured& measured : elements)
    measured.output_rounding /= std::max(1.0, std::abs(x.values[measured.element]) / 2);
  const auto used = [&](const Measured& measured) {
    return std::pair(-measured.budget_used(strict.budget(measured).full), measured.element);
  };
  std::ranges::sort(elements, {}, used);
  elements.resize(std::min<std::size_t>(elements.size(), Fault::kListed));
  return settle(strict, elements).confirmed;
}

}  // namespace gradcheck::detail
