#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/noise/computation.hpp>
#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

// Every run of this many values has the largest code, along either axis. Blocks have 16 or more.
constexpr Index kPeriod = 8;

/// A tensor as a linear layer sees it: its last axis by all the others.
class Matrix {
 public:
  Matrix(const Shape& shape, const Levels& levels, Doubled doubled, Index period = kPeriod)
      : columns_(shape.rank() > 0 ? shape[-1] : 1),
        rows_per_batch_(shape.rank() > 1 ? shape[-2] : 1),
        doubled_(doubled),
        period_(period),
        side_(levels.block),
        third_factor_(levels.are_integers ? 2 : 0.5) {
    // The largest blocks in use have 128 values.
    if (doubled == Doubled::LargeTiles)
      side_ = std::max(columns_, shape.size() / columns_) > 128 ? 128 : 64;
  }

  double factor(Index i) const {
    const Index row = i / columns_;
    const Index column = i % columns_;
    if (doubled_ == Doubled::None) return 1;
    if (doubled_ == Doubled::Rows || doubled_ == Doubled::Columns)
      return (doubled_ == Doubled::Rows ? row : column) % 2 == 1 ? 2 : 1;
    // Three factors, so that a tile differs from its mirror image too.
    return std::array{1.0, third_factor_, 2.0}[(row / side_ + 2 * (column / side_)) % 3];
  }

  // In tiles of 2 x 2, so that a doubled line has one too, and in any partial block at the ends.
  bool has_largest(Index i) const {
    const Index tile = doubled_ == Doubled::None ? 1 : 2;
    const Index row = i / columns_;
    const Index column = i % columns_;
    const auto is_at_end = [&](Index index, Index length) {
      return length % period_ != 0 && index >= length - tile;
    };
    return (row / tile + column / tile) % (period_ / tile) == 0 || is_at_end(column, columns_) ||
           is_at_end(row % rows_per_batch_, rows_per_batch_);
  }

 private:
  Index columns_;
  Index rows_per_batch_;
  Doubled doubled_;
  Index period_;
  Index side_;
  /// A quarter of a small integer would be rounded too coarsely.
  double third_factor_;
};

// 0 if there are both, or neither.
double only_sign_of(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return least >= 0 && most > 0 ? 1 : most <= 0 && least < 0 ? -1 : 0;
}

Tensor exact_like(const Tensor& given, const Domain& domain, const Levels& levels, Doubled doubled,
                  Random random) {
  const std::vector<double> values = given.values();
  const double only_sign = only_sign_of(values);
  const double size = root_mean_square(values);
  const double top = levels.codes.back();
  // Values of one sign are often shares of 1, and stay below their largest.
  const double wanted = only_sign != 0 ? quantile(values, 1) / 2 : size > 0 ? 1.5 * size : 1;
  const double scale = std::ldexp(1.0, std::ilogb(wanted / top));
  const Matrix matrix(given.shape(), levels, doubled);
  return tabulate(given.dtype(), given.shape(), [&](Index i) {
    const double code =
        matrix.has_largest(i) ? top : levels.codes[random.below(std::ssize(levels.codes) - 1, i)];
    const double value = (only_sign != 0 ? only_sign : random.stream("signs").sign(i)) * code *
                         matrix.factor(i) * scale;
    return domain.has_inside(value) ? value : values[i];
  });
}

// With a `sign` of 0, each value keeps its own.
Tensor spread_out(const Tensor& exact, const Domain& domain, const Levels& levels, Doubled doubled,
                  double sign, Random random) {
  // Half a step of int8 is too little to show beside a rounded scale. So there the values are
  // small, few are tops, and each lies just under a level, where truncation loses most.
  constexpr Index kLongPeriod = 32;
  constexpr Index kSmallLevels = 32;
  const Matrix matrix(exact.shape(), levels, doubled, levels.are_integers ? kLongPeriod : kPeriod);
  const std::vector<double> values = exact.values();
  // The first value is a largest code, and is not doubled.
  const double top = std::abs(values[0]);
  const auto share_of_top = [&](Index i) {
    // For intermediates. An MX scale would clip each top that a kernel makes a little larger.
    if (doubled != Doubled::None) return std::min(1.0, std::abs(random.normal(i)) / 3);
    if (matrix.has_largest(i)) return 1.0;
    return levels.are_integers
               ? (static_cast<double>(random.below(kSmallLevels, i)) + 0.875) / levels.codes.back()
               : random.uniform(i);
  };
  return tabulate(exact.dtype(), exact.shape(), [&](Index i) {
    const double size = top * matrix.factor(i) * share_of_top(i);
    const double moved = std::copysign(size, sign != 0 ? sign : values[i]);
    return domain.has_inside(moved) ? moved : values[i];
  });
}

// One that is 8 bits wide was quantised already.
bool may_be_quantised(const Tensor& tensor) {
  return is_float(tensor.dtype()) && size_of(tensor.dtype()) > 1 && tensor.size() > 0 &&
         tensor.non_finite_positions().empty();
}

// Not a scale or a mask, for which a kernel may take only some values.
bool is_frozen_weight(const Tensor& tensor) {
  if (std::ranges::count_if(tensor.shape().extents(), [](Index n) { return n > 1; }) < 2)
    return false;
  const std::vector<double> values = tensor.values();
  const auto [least, most] = std::ranges::minmax(values);
  return std::ranges::any_of(values, [&](double value) { return least < value && value < most; });
}

CasePoint with_spread(const CasePoint& point, Doubled doubled, double sign,
                      const std::vector<int>& inputs, bool upstream_too) {
  const Levels& levels = Levels::of(point.signature.op);
  CasePoint spread = held_exactly(point, doubled);
  spread.quantiser_fit = QuantiserFit::BetweenLevels;
  const Random random = spread.random.stream(sign < 0 ? "below" : "above");
  for (Index output = 0; upstream_too && output < std::ssize(point.upstream); ++output) {
    Tensor& upstream = spread.upstream[output];
    if (may_be_quantised(upstream))
      upstream =
          spread_out(upstream, Domain::normal(), levels, doubled, sign, random.stream(~output));
    spread.spread_size += upstream.size();
  }
  for (const int input : inputs) {
    const InputSlot& slot = point.signature.inputs[input];
    spread.inputs[input] = spread_out(spread.inputs[input], slot.domain, levels, doubled,
                                      only_sign_of(spread.inputs[input].values()) != 0 ? 0 : sign,
                                      random.stream(input));
    // A vector beside the others is a bias, which is not quantised.
    if (!upstream_too || (slot.shape.rank() > 1 && slot.shape.size() < spread.spread_size))
      spread.spread_size = slot.shape.size();
  }
  return spread;
}

}  // namespace

std::vector<int> operands_of(const CasePoint& point) {
  std::vector<int> operands;
  for (int input = 0; input < std::ssize(point.inputs); ++input) {
    const InputSlot& slot = point.signature.inputs[input];
    const Tensor& tensor = point.inputs[input];
    if (may_be_quantised(tensor) && slot.domain.constraint() == Constraint::None &&
        (slot.differentiable ? slot.domain.is_free() : is_frozen_weight(tensor)))
      operands.push_back(input);
  }
  return operands;
}

CasePoint held_exactly(const CasePoint& point, Doubled doubled) {
  const Levels& levels = Levels::of(point.signature.op);
  CasePoint exact = point;
  exact.random = point.random.stream("exact").stream(static_cast<Index>(doubled));
  exact.quantiser_fit = QuantiserFit::Exact;
  exact.upstream_is_given = false;
  for (const int input : operands_of(point)) {
    exact.inputs[input] = exact_like(point.inputs[input], point.signature.inputs[input].domain,
                                     levels, doubled, exact.random.stream("inputs").stream(input));
  }
  const Random random = exact.random.stream("upstream");
  for (int output = 0; output < std::ssize(point.upstream); ++output) {
    const Tensor& given = point.upstream[output];
    if (!may_be_quantised(given) || quantile(given.values(), 1) == 0) continue;
    const Tensor signed_given = with_random_signs({given}, random.stream(output)).front();
    exact.upstream[output] =
        exact_like(signed_given, Domain::normal(), levels, doubled, random.stream(output));
  }
  return exact;
}

std::vector<CasePoint> between_levels(const CasePoint& point) {
  const std::vector<int> operands = operands_of(point);
  if (OpDefinition::of(point.signature.op).quantised == Quantised::Intermediates) {
    return {with_spread(point, Doubled::Rows, 0, operands, true),
            with_spread(point, Doubled::Columns, 0, operands, true)};
  }
  // Among both signs, a lean towards one infinity would cancel.
  std::vector<CasePoint> points;
  for (const double sign : {1.0, -1.0}) {
    points.push_back(with_spread(point, Doubled::None, sign, {}, true));
    for (const int input : operands)
      points.push_back(with_spread(point, Doubled::None, sign, {input}, false));
  }
  return points;
}

CasePoint within_range(const CasePoint& point) {
  const Levels& levels = Levels::of(point.signature.op);
  const auto flush = [](Tensor& tensor, double range) {
    if (!may_be_quantised(tensor)) return;
    const std::vector<double> values = tensor.values();
    const double least = quantile(values, 1) / range;
    tensor = tabulate(tensor.dtype(), tensor.shape(),
                      [&](Index i) { return std::abs(values[i]) < least ? 0 : values[i]; });
  };
  CasePoint flushed = point;
  for (const int input : operands_of(point)) {
    if (point.signature.inputs[input].domain.has_inside(0) ||
        !point.signature.inputs[input].differentiable)
      flush(flushed.inputs[input], levels.input_range);
  }
  for (Tensor& upstream : flushed.upstream) flush(upstream, levels.upstream_range);
  return flushed;
}

}  // namespace gradcheck::detail
