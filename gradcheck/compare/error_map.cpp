#include <algorithm>
#include <cmath>
#include <numeric>

#include <gradcheck/compare/error_map.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kMostRows = 32;
constexpr Index kMostColumns = 64;

Index width_of(const Shape& shape) { return shape.rank() == 0 ? 1 : shape[-1]; }

int level_of(double budget_used) {
  if (!std::isfinite(budget_used)) return ErrorMap::kUnbounded;
  if (budget_used <= 1) return 0;
  return std::min(ErrorMap::kHuge, std::ilogb(budget_used) + 1);
}

}  // namespace

ErrorMap::ErrorMap(Shape shape, Index sample_size)
    : shape(std::move(shape)), histogram(kUnbounded + 1) {
  if (this->shape.size() == 0) return;
  const Index width = width_of(this->shape);
  columns = std::min(width, kMostColumns);
  Index rows = std::min(this->shape.size() / width, kMostRows);
  while (sample_size < this->shape.size() && rows * columns > std::max<Index>(sample_size / 3, 1))
    (columns > 2 * rows || rows == 1 ? columns : rows) /= 2;
  cells.assign(rows * columns, kUnmeasured);
  peaks.resize(cells.size());
}

void ErrorMap::add(Index position, double budget_used) {
  const Index width = width_of(shape);
  const Index row = position / width * (std::ssize(cells) / columns) / (shape.size() / width);
  const Index cell = row * columns + position % width * columns / width;
  const auto level = static_cast<std::int8_t>(level_of(budget_used));
  cells.at(cell) = std::max(cells.at(cell), level);
  if (level > 0 && level != kUnbounded) peaks[cell] = std::max(peaks[cell], budget_used);
  ++histogram[static_cast<std::uint8_t>(level)];
}

void ErrorMap::pass_the_rest() {
  if (empty()) return;
  std::ranges::replace(cells, kUnmeasured, 0);
  histogram[0] += shape.size() - std::accumulate(histogram.begin(), histogram.end(), Index{0});
}

}  // namespace gradcheck::detail
