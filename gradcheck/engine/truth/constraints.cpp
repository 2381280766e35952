#include <numeric>

#include <gradcheck/engine/truth/constraints.hpp>
#include <gradcheck/op/constrained_draws.hpp>

namespace gradcheck::detail {
namespace {

// A simplex is scaled back to its sum, which keeps it positive.
template <class T>
std::vector<T> constrained(const InputSlot& slot, const std::vector<double>& origin,
                           const T* moved) {
  std::vector<T> values(moved, moved + origin.size());
  const Index width = slot.shape[-1];
  if (slot.domain.constraint() == Constraint::Symmetric) {
    for (Index i = 0; i < std::ssize(values); ++i) {
      const Index across = mirrored_position(i, width);
      values[i] = origin[i] + ((moved[i] - origin[i]) + (moved[across] - origin[across])) / 2;
    }
    return values;
  }
  for (Index row = 0; row < std::ssize(values); row += width) {
    const T factor = std::accumulate(&origin[row], &origin[row] + width, T(0)) /
                     std::accumulate(moved + row, moved + row + width, T(0));
    for (Index i = row; i < row + width; ++i) values[i] *= factor;
  }
  return values;
}

template <class T>
Evaluation<T> after_map(const Evaluation<T>& evaluate, int input, const InputSlot& slot,
                        const std::vector<double>& origin) {
  if (!evaluate) return {};
  return [=](std::span<const T* const> inputs, T* results) {
    const std::vector<T> values = constrained(slot, origin, inputs[input]);
    std::vector<const T*> pointers(inputs.begin(), inputs.end());
    pointers[input] = values.data();
    evaluate(pointers, results);
  };
}

}  // namespace

PreciseForward within_constraints(PreciseForward forward, const Signature& signature,
                                  const std::vector<Tensor>& inputs) {
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const InputSlot& slot = signature.inputs[i];
    if (!slot.differentiable || slot.domain.constraint() == Constraint::None ||
        inputs[i].size() == 0)
      continue;
    const std::vector<double> origin = inputs[i].values();
    forward.in_double = after_map(forward.in_double, i, slot, origin);
    forward.in_real = after_map(forward.in_real, i, slot, origin);
  }
  return forward;
}

std::vector<double> pull_back(Constraint constraint, const Tensor& input,
                              std::vector<double> gradient) {
  if (constraint == Constraint::None || gradient.empty()) return gradient;
  const Index width = input.shape()[-1];
  if (constraint == Constraint::Symmetric) {
    for (Index i = 0; i < input.size(); ++i) {
      const Index across = mirrored_position(i, width);
      if (i < across) gradient[i] = gradient[across] = (gradient[i] + gradient[across]) / 2;
    }
    return gradient;
  }
  const std::vector<double> values = input.values();
  for (Index row = 0; row < input.size(); row += width) {
    const double* const first = &values[row];
    const double mean = std::inner_product(first, first + width, &gradient[row], 0.0) /
                        std::accumulate(first, first + width, 0.0);
    for (Index i = row; i < row + width; ++i) gradient[i] -= mean;
  }
  return gradient;
}

void make_tangent(Constraint constraint, const Shape& shape, std::vector<double>& direction) {
  if (constraint == Constraint::None) return;
  const Index width = shape[-1];
  for (Index i = 0; i < shape.size(); ++i) {
    const bool is_symmetric = constraint == Constraint::Symmetric;
    // On a simplex, neighbours pair up, and an odd one out stays.
    const Index partner = is_symmetric ? mirrored_position(i, width) : i - i % width % 2;
    if (!is_symmetric && partner == i && i % width == width - 1) direction[i] = 0;
    if (partner >= i) continue;
    if (direction[i] == 0) direction[partner] = 0;
    direction[i] = is_symmetric ? direction[partner] : -direction[partner];
  }
}

}  // namespace gradcheck::detail
