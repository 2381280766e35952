#include <algorithm>
#include <cmath>

#include <gradcheck/engine/plan/lost_elements.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

// A shorter one may be small by chance.
constexpr Index kShortestLane = 8;

/// The largest magnitude in each row and each column of a gradient, and at its very end.
class Lanes {
 public:
  explicit Lanes(const Tensor& gradient)
      : size_(gradient.size()),
        width_(gradient.shape()[-1]),
        rows_(size_ / width_, width_ < kShortestLane ? HUGE_VAL : 0),
        columns_(width_, size_ / width_ < kShortestLane ? HUGE_VAL : 0) {
    const std::vector<double> values = gradient.values();
    for (Index row = 0, i = 0; i < size_; ++row) {
      for (Index column = 0; column < width_; ++column, ++i) {
        rows_[row] = std::max(rows_[row], std::abs(values[i]));
        columns_[column] = std::max(columns_[column], std::abs(values[i]));
        if (values[i] == 0) zeros_.push_back(i);
      }
    }
    for (Index i = size_ - kShortestLane; i < size_; ++i)
      tail_ = std::max(tail_, std::abs(values[i]));
  }

  /// That of the smallest lane through an element.
  double size_at(Index i) const {
    return std::min(
        {rows_[i / width_], columns_[i % width_], i >= size_ - kShortestLane ? tail_ : HUGE_VAL});
  }

  /// In order.
  std::vector<Index> zeros_in_lanes_below(double size) const {
    std::vector<Index> zeros = zeros_;
    std::erase_if(zeros, [&](Index i) { return size_at(i) >= size; });
    return zeros;
  }

 private:
  Index size_;
  Index width_;
  std::vector<double> rows_;
  std::vector<double> columns_;
  double tail_ = 0;
  std::vector<Index> zeros_;
};

// From the two ends, where faults gather, and from between.
std::vector<Index> sample_of(const std::vector<Index>& elements, Random random) {
  const Index count = std::ssize(elements);
  std::vector<Index> sample{elements.front(), elements.back()};
  for (Index draw = 0; draw < 8; ++draw) {
    sample.push_back(
        elements[count - 1 -
                 random.below(draw < 2 ? std::min(count, kShortestLane) : count, draw)]);
  }
  std::ranges::sort(sample);
  sample.erase(std::unique(sample.begin(), sample.end()), sample.end());
  return sample;
}

}  // namespace

std::vector<WrongElement> find_lost_elements(const Subject& subject, const Screening& screening) {
  const BudgetRule& rule = subject.model.rule();
  if (!rule.is_narrow() || rule.is_fixed || subject.variable.size() < kShortestLane) return {};
  const Lanes lanes(subject.candidate.gradient);
  const std::vector<Index> zeros = lanes.zeros_in_lanes_below(rule.typical / 2);
  if (zeros.empty()) return {};

  ErrorModel model = subject.model;
  model.set_typical(rule.lost_in_accumulator());
  const Subject strict = subject.with_model(model);
  std::vector<Measured> elements;
  if (screening.is_by_element()) {
    std::ranges::copy_if(
        screening.elements, std::back_inserter(elements),
        [&](const Measured& each) { return std::ranges::binary_search(zeros, each.element); });
  } else {
    elements = measure_elements(subject, sample_of(zeros, subject.random.stream("zeros")),
                                subject.accuracy());
  }
  std::erase_if(elements, [](const Measured& measured) { return measured.truth.kink; });
  const HostCoordinates x(subject.variable);
  for (Measured& measured : elements) {
    const double lane = lanes.size_at(measured.element);
    // At a large input, the gradient changes over a length to match, as a normalised row's does.
    if (lane == 0)
      measured.output_rounding /= std::max(1.0, std::abs(x.values[measured.element]) / 2);
    measured.output_rounding = std::max(measured.output_rounding, lane);
  }
  const auto used = [&](const Measured& measured) {
    return std::pair(-measured.budget_used(strict.budget(measured).failing), measured.element);
  };
  std::ranges::sort(elements, {}, used);
  elements.resize(std::min<std::size_t>(elements.size(), Fault::kListed));
  return settle(strict, elements).confirmed;
}

}  // namespace gradcheck::detail
