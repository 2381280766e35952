#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/runner/fuzz/trial.hpp>
#include <gradcheck/suite/instance.hpp>

namespace gradcheck::detail {
namespace {

std::vector<Slot> float_outputs(const Signature& signature) {
  std::vector<Slot> outputs = signature.outputs;
  std::erase_if(outputs, [](const Slot& slot) { return !is_float(slot.dtype); });
  return outputs;
}

Trial pinned_from(Trial trial, const Instance& usual) {
  const Signature& signature = usual.signature;
  const Random random = usual.random.stream("patterns");
  trial.patterns.resize(signature.inputs.size());
  for (Index i = std::ssize(trial.inputs); i < std::ssize(signature.inputs); ++i) {
    trial.inputs.push_back(trial.patterns[i].applied_to(usual.inputs[i], signature.inputs[i].domain,
                                                        signature, random.stream(i)));
  }
  if (!trial.upstream.empty()) return trial;
  for (Index k = 0; k < std::ssize(signature.outputs); ++k) {
    if (!is_float(signature.outputs[k].dtype)) continue;
    trial.upstream.push_back(trial.upstream_pattern.applied_to(usual.upstream[k], Domain::normal(),
                                                               signature, random.stream(~k)));
  }
  return trial;
}

}  // namespace

bool Trial::has_usual_inputs() const {
  return inputs.empty() && std::ranges::all_of(patterns, &ValuePattern::is_usual);
}

Index Trial::input_elements() const {
  Index count = 0;
  for (const Shape& shape : example.shapes) count += shape.size();
  return count;
}

GradientTestCase bare_case_of(const Trial& trial, const Registry& registry) {
  GradientTestCase test_case =
      GradientTestCase(registry.op(trial.op), trial.dtype, trial.example.shapes)
          .with_attrs(trial.example.attrs)
          .with_device(trial.device)
          .with_seed(trial.seed)
          .with_config(trial.config);
  for (const std::string& name : trial.properties)
    test_case = test_case.with_property(registry.property(name));
  return test_case;
}

// Usual values are left to the seed, which keeps the case's C++ short and lets the engine scale an
// upstream gradient.
GradientTestCase case_of(const Trial& trial, const Registry& registry) {
  GradientTestCase test_case = bare_case_of(trial, registry);
  const bool gives_upstream = !trial.upstream.empty() || !trial.upstream_pattern.is_usual();
  if (trial.has_usual_inputs() && !gives_upstream) return test_case;
  const Instance usual = Instance::of(test_case);
  const Trial whole = pinned_from(trial, usual);
  for (int i = 0; i < std::ssize(usual.inputs); ++i) {
    if (!trial.inputs.empty() || !whole.patterns[i].is_usual())
      test_case = test_case.with_input(i, usual.signature.inputs[i].kernel_form(whole.inputs[i]));
  }
  if (!gives_upstream) return test_case;
  std::vector<Tensor> upstream = whole.upstream;
  const std::vector<Slot> outputs = float_outputs(usual.signature);
  for (std::size_t k = 0; k < std::min(upstream.size(), outputs.size()); ++k)
    upstream[k] = outputs[k].kernel_form(upstream[k]);
  return test_case.with_upstream(std::move(upstream));
}

Trial pinned(const Trial& trial, const Registry& registry) {
  return pinned_from(trial, Instance::of(bare_case_of(trial, registry)));
}

}  // namespace gradcheck::detail
