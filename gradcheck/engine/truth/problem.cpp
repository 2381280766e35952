#include <algorithm>
#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/problem.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {
namespace {

Coordinates coordinates_of(const DeviceArray<double>& values, const Domain& domain) {
  // Masked scores are huge finite numbers as often as infinite ones, and may be the majority.
  constexpr double kMaskRatio = 0x1p16;
  const double small = quantile_of_nonzero(values, 0.1);
  const DeviceArray<double> unmasked =
      nonzero_magnitudes(values, -kMaskRatio * std::max(small, 1.0));
  double typical = std::min(root_mean_square(unmasked), 16 * quantile(unmasked, 0.5));
  if (typical == 0) typical = 1;
  return {values.data(), domain.lower(), domain.upper(), typical,
          small > 0 ? std::min(typical, 16 * small) : typical};
}

}  // namespace

Variable::Variable(const Executor& executor, const InputSlot& slot, const Tensor& tensor)
    : name(slot.name),
      shape(slot.shape),
      differentiable(slot.differentiable),
      is_constrained(slot.domain.constraint() != Constraint::None),
      values(executor.read(std::array{ConstTensorView(tensor)})),
      coordinates(coordinates_of(values, slot.domain)) {}

HostCoordinates::HostCoordinates(const Variable& variable)
    : Coordinates(variable.coordinates), on_host_(variable.values.on_host()) {
  values = on_host_.data();
}

double HostCoordinates::unit_move(Index element) const {
  return std::ldexp(inward(element, 1), std::ilogb(reach(element)));
}

Problem::Problem(const Executor& executor, const Signature& signature, PreciseForward forward,
                 const std::vector<Tensor>& inputs, const std::vector<Tensor>& upstream,
                 Random random)
    : executor(executor),
      outputs(signature.outputs),
      upstream(executor.read(views_of(upstream))),
      weighted_outputs(
          executor.reduce(output_count(), pass::FindNonzero{this->upstream.data()}).count),
      forward(std::move(forward)),
      random(random) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    this->inputs.emplace_back(executor, signature.inputs[i], inputs[i]);
  }
}

Index Problem::size() const {
  Index size = output_count();
  for (const Variable& input : inputs) size += input.size();
  return size;
}

bool Problem::has_unweighted_output() const {
  Index count = 0;
  for (const Slot& slot : outputs) count += is_float(slot.dtype) ? slot.shape.size() : 0;
  return weighted_outputs < count;
}

std::string Problem::name_output(Index position) const {
  auto output = outputs.begin();
  for (; position >= output->shape.size(); ++output) position -= output->shape.size();
  return fmt::format("{}[{}]", output->name, join(output->shape.coordinates(position), ", "));
}

}  // namespace gradcheck::detail
