// A zero upstream gradient, and an input that no output depends on, give exact zeros.
#include <algorithm>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

void require_zeros(const CheckContext& context, int input, const Tensor& gradient,
                   const std::string& because, std::vector<Fault>& faults) {
  FaultCollector collector(context.input_name(input), gradient.shape());
  const std::vector<double> values = gradient.values();
  for (Index i = 0; i < gradient.size(); ++i) collector.compare(i, values[i], 0, 0);
  if (collector.found_any()) faults.push_back(collector.fault("not zero, though " + because));
}

// Fresh values for the input leave every output as it is, and the engine finds no slope either: a
// slope can be too small to show in the outputs.
bool is_ignored(CheckContext& context, int input) {
  constexpr Index kDraws = 3;
  const std::optional<std::vector<Tensor>> outputs = context.true_outputs(context.inputs());
  if (!outputs) return false;
  std::vector<Tensor> inputs = context.inputs();
  for (Index draw = 0; draw < kDraws; ++draw) {
    inputs[input] =
        context.draw_input(input, context.random().stream("ZeroForConstants").stream(draw));
    if (context.true_outputs(inputs) != outputs) return false;
  }
  const std::vector<double> gradient = context.gradients()[input].values();
  const auto nonzero = std::ranges::find_if(gradient, [](double value) { return value != 0; });
  return nonzero == gradient.end() ||
         context.true_gradient(input, {nonzero - gradient.begin()})[0] == 0;
}

PropertyResult check_zeros(CheckContext& context) {
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  std::vector<Tensor> zeros;
  for (const Tensor& upstream : context.upstream())
    zeros.emplace_back(upstream.dtype(), upstream.shape());
  const std::vector<Tensor> gradients = context.backward(zeros);

  std::vector<Fault> faults;
  for (const int input : context.differentiable_inputs()) {
    require_zeros(context, input, gradients[input], "the upstream gradient is", faults);
    if (is_ignored(context, input)) {
      require_zeros(context, input, context.gradients()[input], "no output depends on this input",
                    faults);
    }
  }
  return PropertyResult::from_faults(faults);
}

}  // namespace

constinit const GradientProperty GradientProperty::ZeroForConstants(BuiltIn{"ZeroForConstants",
                                                                            check_zeros});

}  // namespace gradcheck
