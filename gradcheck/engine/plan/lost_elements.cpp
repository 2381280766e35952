#include <algorithm>
#include <cmath>

#include <gradcheck/engine/plan/lost_elements.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

// A shorter one may be small by chance.
constexpr Index kShortestLane = 8;

/// The largest magnitude in each row and each column of a gradient, and at its very end.
class Lanes {
 public:
  Lanes(const Shape& shape, const DeviceArray<double>& gradient)
      : size_(shape.size()),
        width_(shape[-1]),
        tail_(quantile(gradient.part(size_ - kShortestLane, kShortestLane), 1)) {
    const Executor& executor = gradient.executor();
    const Index height = size_ / width_;
    const pass::SumSquares sizes{gradient.data()};
    if (width_ >= kShortestLane)
      rows_ = executor.reduce(Segments{.count = height, .length = width_}, sizes);
    if (height < kShortestLane) return;
    std::vector<Index> offsets(height);
    for (Index row = 0; row < height; ++row) offsets[row] = row * width_;
    const DeviceArray<Index> uploaded = executor.upload(std::move(offsets));
    columns_ = executor.reduce(
        Segments{.count = width_, .length = height, .spacing = 1, .offsets = uploaded.data()},
        sizes);
  }

  /// That of the smallest lane through an element.
  double size_at(Index i) const {
    return std::min({rows_.empty() ? HUGE_VAL : rows_[i / width_].largest,
                     columns_.empty() ? HUGE_VAL : columns_[i % width_].largest,
                     i >= size_ - kShortestLane ? tail_ : HUGE_VAL});
  }

 private:
  Index size_;
  Index width_;
  double tail_;
  /// Empty if they are too short.
  std::vector<pass::Total> rows_;
  std::vector<pass::Total> columns_;
};

bool has_long_lanes(const BudgetRule& rule, const Shape& shape) {
  return rule.is_narrow() && !rule.is_fixed && shape.size() >= kShortestLane;
}

// A zero in any other lane is held to the size of a typical element already.
bool is_small(double lane, const BudgetRule& rule) { return lane < rule.typical / 2; }

// From the two ends, where faults gather, and from between.
std::vector<Index> ends_and_sample_of(const std::vector<Index>& elements, Random random) {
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

bool may_be_lost(const ErrorModel& model, const Shape& shape, const DeviceArray<double>& kernel,
                 const std::vector<Index>& zeros) {
  if (zeros.empty() || !has_long_lanes(model.rule(), shape)) return false;
  const Lanes lanes(shape, kernel);
  return std::ranges::any_of(zeros,
                             [&](Index i) { return is_small(lanes.size_at(i), model.rule()); });
}

std::vector<WrongElement> find_lost_elements(const Subject& subject, const Screening& screening) {
  const BudgetRule& rule = subject.model.rule();
  if (!has_long_lanes(rule, subject.variable.shape)) return {};
  const Tensor& gradient = subject.candidate.gradient;
  std::vector<Index> zeros;
  dispatch_any_float(gradient.dtype(), [&]<class T>(T) {
    const T* const values = gradient.data<T>();
    for (Index i = 0; i < gradient.size(); ++i) {
      if (static_cast<double>(values[i]) == 0) zeros.push_back(i);
    }
  });
  if (zeros.empty()) return {};
  const Lanes lanes(subject.variable.shape, subject.kernel);
  std::erase_if(zeros, [&](Index i) { return !is_small(lanes.size_at(i), rule); });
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
    elements = measure_elements(subject, ends_and_sample_of(zeros, subject.random.stream("zeros")),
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
