#include <algorithm>
#include <cmath>
#include <numeric>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/constrained_draws.hpp>

namespace gradcheck::detail {
namespace {

Index side_of(const Shape& shape) {
  if (shape.rank() < 2 || shape[-1] != shape[-2])
    throw_error("expected square matrices in the last two axes, got {}", to_string(shape));
  return shape[-1];
}

Index simplex_width(const Shape& shape) {
  if (shape.rank() < 1) throw Error("expected an axis for the simplex, got a scalar");
  return shape[-1];
}

}  // namespace

std::vector<double> draw_simplex(const Draw& draw) {
  const Index width = simplex_width(draw.shape);
  std::vector<double> values(draw.shape.size());
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = 0.25 + draw.random.uniform(i);
  for (auto row = values.begin(); row != values.end(); row += width) {
    const double sum = std::accumulate(row, row + width, 0.0);
    std::for_each(row, row + width, [&](double& value) { value /= sum; });
  }
  return values;
}

std::vector<double> draw_symmetric(const Draw& draw) {
  const Index side = side_of(draw.shape);
  std::vector<double> values(draw.shape.size());
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = draw.random.normal(std::min(i, mirrored_position(i, side)));
  return values;
}

// I + B * B^T / side, whose eigenvalues lie between 1 and about 5. Rounding cannot undo that.
std::vector<double> draw_positive_definite(const Draw& draw) {
  const Index side = side_of(draw.shape);
  std::vector<double> factor(draw.shape.size());
  for (Index i = 0; i < std::ssize(factor); ++i) factor[i] = draw.random.normal(i);
  std::vector<double> values(factor.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index across = mirrored_position(i, side);
    const auto row = factor.begin() + i / side * side;
    values[i] = std::inner_product(row, row + side, factor.begin() + across / side * side, 0.0) /
                    static_cast<double>(side) +
                (i == across ? 1 : 0);
  }
  return values;
}

void require_meets(Constraint constraint, const Tensor& tensor) {
  if (constraint == Constraint::None || tensor.size() == 0) return;
  const std::vector<double> values = tensor.values();
  const auto place = [&](Index i) { return join(tensor.shape().coordinates(i), ", "); };
  if (constraint == Constraint::Symmetric) {
    const Index side = side_of(tensor.shape());
    for (Index i = 0; i < tensor.size(); ++i) {
      const Index across = mirrored_position(i, side);
      // Loose enough for a product that was not made symmetric again.
      const double scale = std::abs(values[i]) + std::abs(values[i - i % side + i / side % side]);
      if (std::abs(values[i] - values[across]) > scale / 64) {
        throw_error("expected a symmetric matrix, but [{}] is {} and [{}] is {}", place(i),
                    values[i], place(across), values[across]);
      }
    }
    return;
  }
  const Index width = simplex_width(tensor.shape());
  for (Index i = 0; i < tensor.size(); i += width) {
    const double sum = std::accumulate(&values[i], &values[i] + width, 0.0);
    if (!(std::abs(sum - 1) < 1.0 / 64))
      throw_error("expected rows that sum to 1, but the one from [{}] sums to {}", place(i), sum);
  }
}

}  // namespace gradcheck::detail
