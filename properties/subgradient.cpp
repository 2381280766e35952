// With inputs put on ties, kinks and special values, the gradient is still a valid one.
#include <algorithm>
#include <cmath>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

using Inputs = std::vector<Tensor>;

/// An input with one of `pool` in about `share` of its elements, and always in the first. Both
/// parts of a complex element get it.
Tensor sprinkled(const CheckContext& context, int input, const std::vector<double>& pool,
                 double share, Random random) {
  const Tensor& tensor = context.inputs()[input];
  const Index parts = context.input_is_complex(input) ? 2 : 1;
  std::vector<double> values = tensor.values();
  for (Index i = 0; i < tensor.size() && !pool.empty(); ++i) {
    const Index element = i / parts;
    if (element == 0 || random.uniform(element) < share)
      values[i] = pool[random.below(std::ssize(pool), ~element)];
  }
  return {tensor.dtype(), tensor.shape(), values};
}

std::vector<double> inside(std::vector<double> values, const Domain& domain, DType dtype) {
  std::erase_if(values, [&](double value) { return !domain.has_inside(round_to(dtype, value)); });
  return values;
}

bool has_finite_outputs(CheckContext& context, const Inputs& inputs) {
  const std::optional<Inputs> outputs = context.true_outputs(inputs);
  for (std::size_t k = 0; outputs && k < outputs->size(); ++k) {
    for (const Index j : (*outputs)[k].non_finite_positions()) {
      if (context.upstream()[k].at(j) != 0) return false;
    }
  }
  return true;
}

// The ties are at the largest value, the smallest and one between. All inputs get them at the
// same positions, so that they also tie with each other.
Inputs with_ties(CheckContext& context) {
  Inputs inputs = context.inputs();
  std::vector<double> pool;
  for (const int i : context.differentiable_inputs()) {
    if (!context.domain(i).is_free() || inputs[i].size() == 0) continue;
    if (pool.empty()) {
      pool = inputs[i].values();
      std::erase_if(pool, [](double value) { return !std::isfinite(value); });
      if (!pool.empty()) pool = {std::ranges::min(pool), std::ranges::max(pool), pool.front()};
    }
    // A few ties in each row, but not so many that rows have nothing else.
    const double share = std::clamp(64 / static_cast<double>(inputs[i].size()), 1.0 / 16, 1.0 / 3);
    inputs[i] = sprinkled(context, i, inside(pool, context.domain(i), inputs[i].dtype()), share,
                          context.random().stream("ties"));
  }
  return inputs;
}

// Those that the domain declares, and if it is free 0, 1, -1 and the attributes' values.
std::vector<double> special_values(CheckContext& context, int input) {
  const Domain& domain = context.domain(input);
  std::vector<double> values;
  if (domain.is_free()) {
    values = {0, 0, 1, -1};
    for (const auto& attr : context.test_case().attrs()) {
      if (const double* const number = std::get_if<double>(&attr.second.variant()))
        values.push_back(*number);
    }
    values = inside(values, domain, context.inputs()[input].dtype());
  }
  if (domain.constraint() == Constraint::None)
    values.insert(values.end(), domain.special_values().begin(), domain.special_values().end());
  return values;
}

// Leaves out the values at which the op has no finite output.
Inputs with_special_values(CheckContext& context) {
  Inputs inputs = context.inputs();
  for (const int i : context.differentiable_inputs()) {
    const Random random = context.random().stream("special values").stream(i);
    std::vector<double> pool = special_values(context, i);
    std::erase_if(pool, [&](double value) {
      Inputs trial = inputs;
      trial[i] = sprinkled(context, i, {value}, 0.25, random);
      return !has_finite_outputs(context, trial);
    });
    inputs[i] = sprinkled(context, i, pool, 0.25, random);
  }
  return inputs;
}

PropertyResult check_subgradients(CheckContext& context) {
  properties::Findings findings;
  for (const auto& [inputs, circumstance] :
       {std::pair(with_ties(context), "with ties"),
        std::pair(with_special_values(context), "with special values")}) {
    if (inputs == context.inputs() || !has_finite_outputs(context, inputs)) continue;
    PropertyResult part = context.check_gradients_at(inputs);
    for (Fault& fault : part.faults) properties::name_worst_input(context, inputs, fault);
    findings.add(std::move(part), circumstance);
  }
  PropertyResult result = findings.result();
  if (result.verdict != Verdict::Skipped) return result;
  return PropertyResult::skipped("no input can be moved; see Domain::with_special_values()");
}

}  // namespace

constinit const GradientProperty GradientProperty::Subgradient(BuiltIn{"Subgradient",
                                                                       check_subgradients});

}  // namespace gradcheck
