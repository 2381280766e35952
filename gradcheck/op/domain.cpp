#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/constrained_draws.hpp>
#include <gradcheck/op/domain.hpp>

namespace gradcheck {
namespace {

using detail::throw_error;

template <class Value>
auto each_element(Value value) {
  return [value](const Draw& draw) {
    return detail::tabulate(draw.dtype, draw.shape,
                            [&](Index i) { return static_cast<double>(value(draw, i)); });
  };
}

// Each of the four octaves of [1/4, 4) is as likely as the others.
double moderate_magnitude(const Draw& draw, Index i) {
  return std::ldexp(1 + draw.random.uniform(i), static_cast<int>(draw.random.below(4, ~i)) - 2);
}

// The next value of the dtype below a positive one.
double next_below(DType dtype, double value) {
  return value - detail::spacing_at(dtype, std::nextafter(value, 0.0));
}

// An even grid, whose values are pushed towards zero where the dtype is too coarse for it.
std::vector<double> distinct_values(const Draw& draw) {
  const Index size = draw.shape.size();
  const std::vector<Index> order = draw.random.permutation(size);
  const double gap = 4 / static_cast<double>(size + 1);
  const double offset = gap * draw.random.uniform(-1) / 2;
  std::vector<double> values(size);
  double magnitude = 4;
  for (Index i = 0; i < size; ++i) {
    if (i % 2 == 0) {
      const double on_grid = 2 - offset - gap * static_cast<double>(i) / 2;
      magnitude = std::min(round_to(draw.dtype, on_grid), next_below(draw.dtype, magnitude));
    }
    if (magnitude <= 0) {
      throw_error("{} has only {} distinct values in [-2, 2], and shape {} needs {}",
                  to_string(draw.dtype), i, to_string(draw.shape), size);
    }
    values[order[i]] = i % 2 == 0 ? magnitude : -magnitude;
  }
  return values;
}

}  // namespace

Domain::Domain(std::function<Tensor(const Draw&)> generator, std::optional<DType> dtype)
    : generator_(std::move(generator)), dtype_(dtype) {}

Domain Domain::normal(double mean, double deviation) {
  return Domain(each_element(
      [=](const Draw& draw, Index i) { return mean + deviation * draw.random.normal(i); }));
}

Domain Domain::range(double lower, double upper) {
  if (!std::isfinite(upper - lower)) throw_error("cannot draw from [{}, {}]", lower, upper);
  const auto value = [=](const Draw& draw, Index i) {
    const double drawn = lower + (upper - lower) * draw.random.uniform(i);
    if (!is_float(draw.dtype)) return std::round(drawn);
    // Rounding must not leave the range, or land on a bound, where the op may be singular.
    const double rounded = round_to(draw.dtype, drawn);
    const double spacing = detail::spacing_at(draw.dtype, rounded);
    if (rounded <= lower && rounded + spacing <= upper) return rounded + spacing;
    if (rounded >= upper && rounded - spacing >= lower) return rounded - spacing;
    return rounded;
  };
  return Domain(each_element(value)).with_bounds(lower, upper);
}

Domain Domain::positive() {
  return Domain(each_element(moderate_magnitude))
      .with_bounds(0, std::numeric_limits<double>::infinity());
}

Domain Domain::nonzero() {
  Domain domain(each_element(
      [](const Draw& draw, Index i) { return draw.random.sign(i) * moderate_magnitude(draw, i); }));
  domain.has_zero_ = false;
  return domain;
}

Domain Domain::distinct() {
  return Domain(
      [](const Draw& draw) { return Tensor(draw.dtype, draw.shape, distinct_values(draw)); });
}

Domain Domain::integers(Index lower, Index upper) {
  constexpr Index kExact = Index{1} << 53;
  if (lower > upper || lower < -kExact || upper > kExact) {
    throw_error("expected integer bounds in order and within 2^53, got [{}, {}]", lower, upper);
  }
  const auto value = [=](const Draw& draw, Index i) {
    return lower + draw.random.below(upper - lower + 1, i);
  };
  return Domain(each_element(value), DType::I64);
}

Domain Domain::indices(int input, int axis) {
  const IndexedAxis indexed{input, axis};
  const auto value = [=](const Draw& draw, Index i) {
    return draw.random.below(indexed.extent(draw.input_shapes), i);
  };
  Domain domain(each_element(value), DType::I64);
  domain.indexed_ = indexed;
  return domain;
}

Domain Domain::mask(double probability_of_true) {
  const auto value = [=](const Draw& draw, Index i) {
    return draw.random.uniform(i) < probability_of_true;
  };
  return Domain(each_element(value), DType::Bool);
}

Domain Domain::simplex() {
  Domain domain = custom(detail::draw_simplex).with_bounds(0, HUGE_VAL);
  domain.constraint_ = Constraint::Simplex;
  return domain;
}

Domain Domain::symmetric() {
  Domain domain = custom(detail::draw_symmetric);
  domain.constraint_ = Constraint::Symmetric;
  return domain;
}

Domain Domain::positive_definite() {
  Domain domain = custom(detail::draw_positive_definite);
  domain.constraint_ = Constraint::Symmetric;
  return domain;
}

Domain Domain::custom(Generator generator) {
  Domain domain([generator = std::move(generator)](const Draw& draw) {
    return Tensor(draw.dtype, draw.shape, generator(draw));
  });
  domain.is_free_ = false;
  return domain;
}

Domain Domain::with_special_values(std::vector<double> values) const {
  Domain domain = *this;
  domain.special_values_ = std::move(values);
  return domain;
}

Domain Domain::as_free() const {
  if (constraint_ != Constraint::None) throw Error("a constrained domain cannot be free");
  Domain domain = *this;
  domain.is_free_ = true;
  return domain;
}

std::optional<Index> Domain::indexed_extent(const std::vector<Shape>& input_shapes) const {
  return indexed_ ? std::optional(indexed_->extent(input_shapes)) : std::nullopt;
}

bool Domain::has_inside(double value) const {
  return value > lower_ && value < upper_ && (has_zero_ || value != 0);
}

Domain Domain::with_bounds(double lower, double upper) const {
  if (!(lower < upper)) throw_error("expected lower < upper, got [{}, {}]", lower, upper);
  Domain domain = *this;
  domain.lower_ = lower;
  domain.upper_ = upper;
  return domain;
}

Tensor Domain::generate(const Draw& draw) const { return generator_(draw); }

void Domain::require_valid(const Tensor& values, const std::vector<Shape>& input_shapes) const {
  detail::require_meets(constraint_, values);
  if (!indexed_) return;
  const auto extent = static_cast<double>(indexed_->extent(input_shapes));
  for (const double index : values.values()) {
    if (!(index >= 0 && index < extent)) {
      throw_error("index {} is out of range for an axis of extent {}", index, extent);
    }
  }
}

Index Domain::IndexedAxis::extent(const std::vector<Shape>& input_shapes) const {
  if (input < 0 || input >= std::ssize(input_shapes)) {
    throw_error("the indices refer to input {}, but there are {}", input, input_shapes.size());
  }
  return input_shapes[input][axis];
}

}  // namespace gradcheck
