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

ErrorMap::ErrorMap(Shape shape) : shape(std::move(shape)), histogram(kUnbounded + 1) {
  if (this->shape.size() == 0) return;
  const Index width = width_of(this->shape);
  columns = std::min(width, kMostColumns);
  cells.assign(std::min(this->shape.size() / width, kMostRows) * columns, kUnmeasured);
}

void ErrorMap::add(Index position, double budget_used) {
  const Index width = width_of(shape);
  const Index row = position / width * (std::ssize(cells) / columns) / (shape.size() / width);
  std::int8_t& cell = cells.at(row * columns + position % width * columns / width);
  const auto level = static_cast<std::int8_t>(level_of(budget_used));
  cell = std::max(cell, level);
  ++histogram[static_cast<std::uint8_t>(level)];
}

void ErrorMap::pass_the_rest() {
  if (empty()) return;
  std::ranges::replace(cells, kUnmeasured, 0);
  histogram[0] += shape.size() - std::accumulate(histogram.begin(), histogram.end(), Index{0});
}

}  // namespace gradcheck::detail
