#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/platform.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck {

using detail::OpDefinition;
using detail::Platform;
using detail::throw_error;

namespace {

template <class Declaration>
void declare(std::vector<Declaration>& declarations, Declaration next) {
  if (std::ranges::count(declarations, next.name, &Declaration::name) > 0) {
    throw_error("'{}' is declared twice", next.name);
  }
  declarations.push_back(std::move(next));
}

detail::InputDeclaration& declared_input(OpDefinition& op, const std::string& name) {
  std::vector<std::string> known;
  for (detail::InputDeclaration& input : op.inputs) {
    if (input.name == name) return input;
    known.push_back(input.name);
  }
  throw Error(detail::unknown_name("input", name, known));
}

template <class Kernel>
Kernel with_checked_launches(const Kernel& kernel, detail::LaunchErrorSource take_error) {
  return [=](const auto& call) {
    take_error();  // One that the program left earlier is not this kernel's.
    kernel(call);
    if (const std::string error = take_error(); !error.empty()) throw detail::DeviceError(error);
  };
}

template <class Kernel>
void add_kernel(OpDefinition& op, std::map<OpDefinition::KernelKey, Kernel>& kernels,
                const std::vector<DType>& dtypes, Device device, const Kernel& kernel,
                detail::LaunchErrorSource take_error) {
  if (!kernel) throw Error("the kernel is an empty function");
  for (const DType dtype : dtypes) {
    if (!is_float(real_dtype(dtype))) {
      throw_error("expected a kernel for a floating-point dtype, got {}", to_string(dtype));
    }
    kernels[{dtype, &Platform::of(device)}] =
        device.is_cpu() ? kernel : with_checked_launches(kernel, take_error);
  }
  if (device.is_cpu()) op.thread_safe_kernels = false;
}

template <class Value>
Value find_for(const std::map<OpDefinition::KernelKey, Value>& values, DType dtype, Device device) {
  const auto found = values.find({dtype, &Platform::of(device)});
  return found == values.end() ? Value() : found->second;
}

template <class Change>
void promise(OpDefinition& op, const Change& change) {
  if (op.backward.empty())
    throw Error("a promise must follow the backward kernels that it is about");
  for (const auto& kernel : op.backward) change(op.promises[kernel.first]);
}

bool fits(const OpDefinition& op, const Example& example) {
  Attrs attrs = op.attrs;
  for (const auto& [name, value] : example.attrs) attrs.replace(name, value);
  try {
    if (op.shape_rule) op.shape_rule(example.shapes, attrs);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

std::string to_string(const KnownLoss& loss) {
  return fmt::format("known loss of {:g}x: {}", loss.factor, loss.reason);
}

std::string to_string(Arithmetic arithmetic) {
  constexpr std::array kNames{"f32",   "tf32",  "f16",   "bf16", "fp8",
                              "mxfp8", "mxfp4", "nvfp4", "int8"};
  return kNames.at(static_cast<std::size_t>(arithmetic));
}

std::string to_string(Quantised quantised) {
  return quantised == Quantised::Operands ? "operands" : "intermediates";
}

Op OpDefinition::published(const Op& op, const std::string& plugin) {
  return op.changed([&](OpDefinition& copy) { copy.source = plugin; });
}

void OpDefinition::require_input_count(std::size_t count) const {
  if (count == 0) throw Error("expected the shape of at least one input");
  const std::size_t expected = inputs.empty() ? arity.value_or(count) : inputs.size();
  if (count == expected) return;
  const std::string names = join(inputs, ", ", [](const auto& each) { return each.name; });
  throw_error("expected {}{}, got {}", count_of(static_cast<Index>(expected), "input"),
              names.empty() ? "" : " (" + names + ")", count);
}

detail::InputDeclaration OpDefinition::input(std::size_t index) const {
  return index < inputs.size() ? inputs[index] : InputDeclaration{fmt::format("input{}", index)};
}

Op::Op(std::string name) : definition_(std::make_shared<OpDefinition>()) {
  *this = with_name(std::move(name));
}

Op Op::changed(const std::function<void(OpDefinition&)>& change) const {
  const auto definition = std::make_shared<OpDefinition>(*definition_);
  definition->source.reset();
  detail::naming(name(), [&] { change(*definition); });
  Op op = *this;
  op.definition_ = definition;
  return op;
}

Op Op::with_name(std::string name) const {
  if (name.empty()) throw Error("an op needs a name");
  return changed([&](OpDefinition& op) { op.name = std::move(name); });
}

Op Op::with_input(std::string name, Domain domain, std::optional<DType> dtype) const {
  return changed(
      [&](OpDefinition& op) { declare(op.inputs, {std::move(name), std::move(domain), dtype}); });
}

Op Op::with_domain(const std::string& input, Domain domain) const {
  return changed([&](OpDefinition& op) { declared_input(op, input).domain = std::move(domain); });
}

Op Op::with_gradient_dtype(const std::string& input, DType dtype) const {
  return changed([&](OpDefinition& op) { declared_input(op, input).gradient_dtype = dtype; });
}

Op Op::without_gradient(const std::string& input) const {
  return changed([&](OpDefinition& op) { declared_input(op, input).constant = true; });
}

Op Op::as_not_differentiable() const {
  return changed([](OpDefinition& op) { op.differentiable = false; });
}

Op Op::with_real_tensor(const std::string& name) const {
  return changed([&](OpDefinition& op) {
    if (std::ranges::count(op.outputs, name, &detail::OutputDeclaration::name) == 0)
      declared_input(op, name);
    op.real_tensors.insert(name);
  });
}

Op Op::with_output(std::string name, std::optional<DType> dtype) const {
  return changed([&](OpDefinition& op) { declare(op.outputs, {std::move(name), dtype}); });
}

Op Op::with_saved(std::string name, SavedShapeRule shape, std::optional<DType> dtype) const {
  return changed(
      [&](OpDefinition& op) { declare(op.saved, {std::move(name), std::move(shape), dtype}); });
}

Op Op::with_attr(const std::string& name, AttrValue default_value) const {
  return changed([&](OpDefinition& op) { op.attrs.set(name, std::move(default_value)); });
}

Op Op::with_shape_rule(ShapeRule rule) const {
  return changed([&](OpDefinition& op) { op.shape_rule = std::move(rule); });
}

Op Op::with_example(std::vector<Shape> shapes, Attrs attrs) const {
  return changed(
      [&](OpDefinition& op) { op.examples.push_back({std::move(shapes), std::move(attrs)}); });
}

Op Op::without_examples() const {
  return changed([](OpDefinition& op) { op.examples.clear(); });
}

Op Op::with_fixed_attr(const std::string& name, const AttrValue& value) const {
  return changed([&](OpDefinition& op) {
    op.attrs.replace(name, value);
    op.attr_choices[name] = {op.attrs.at(name)};
    for (Example& example : op.examples) example.attrs.set(name, op.attrs.at(name));
    std::erase_if(op.examples, [&](const Example& example) { return !fits(op, example); });
  });
}

Op Op::with_fuzz_shapes(ShapeGenerator generator) const {
  return changed([&](OpDefinition& op) {
    if (!generator) throw Error("the shape generator is an empty function");
    op.fuzz_shapes = std::move(generator);
  });
}

Op Op::with_attr_choices(const std::string& name, std::vector<AttrValue> values) const {
  return changed([&](OpDefinition& op) {
    if (values.empty()) throw_error("expected at least one value for the attribute '{}'", name);
    for (const AttrValue& value : values) Attrs(op.attrs).replace(name, value);
    op.attr_choices[name] = std::move(values);
  });
}

Op Op::with_references(detail::Reference<double> in_double, detail::Reference<Real> in_real) const {
  return changed([&](OpDefinition& op) {
    op.reference_in_double = std::move(in_double);
    op.reference_in_real = std::move(in_real);
    op.arity.reset();
  });
}

Op Op::with_surrogates(detail::Surrogate<double> in_double, detail::Surrogate<Real> in_real) const {
  return changed([&](OpDefinition& op) {
    op.surrogate = {.in_double = std::move(in_double), .in_real = std::move(in_real)};
  });
}

Op Op::with_complex_references(detail::Reference<std::complex<double>> in_double,
                               detail::Reference<std::complex<Real>> in_real) const {
  return changed([&](OpDefinition& op) {
    op.complex_reference_in_double = std::move(in_double);
    op.complex_reference_in_real = std::move(in_real);
  });
}

Op Op::with_arity(std::size_t inputs) const {
  return changed([&](OpDefinition& op) { op.arity = inputs; });
}

Op Op::with_serial_reference() const {
  return changed([](OpDefinition& op) { op.serial_reference = true; });
}

Op Op::with_forward(DType dtype, Device device, const ForwardKernel& kernel,
                    detail::LaunchErrorSource errors) const {
  return with_forward(std::vector{dtype}, device, kernel, errors);
}

Op Op::with_forward(const std::vector<DType>& dtypes, Device device, const ForwardKernel& kernel,
                    detail::LaunchErrorSource errors) const {
  return changed(
      [&](OpDefinition& op) { add_kernel(op, op.forward, dtypes, device, kernel, errors); });
}

Op Op::with_backward(DType dtype, Device device, const BackwardKernel& kernel,
                     detail::LaunchErrorSource errors) const {
  return with_backward(std::vector{dtype}, device, kernel, errors);
}

Op Op::with_backward(const std::vector<DType>& dtypes, Device device, const BackwardKernel& kernel,
                     detail::LaunchErrorSource errors) const {
  return changed([&](OpDefinition& op) {
    add_kernel(op, op.backward, dtypes, device, kernel, errors);
    for (const DType dtype : dtypes) op.promises.erase({dtype, &Platform::of(device)});
  });
}

Op Op::with_jvp(const std::vector<DType>& dtypes, Device device, const JvpKernel& kernel,
                detail::LaunchErrorSource errors) const {
  return changed([&](OpDefinition& op) { add_kernel(op, op.jvp, dtypes, device, kernel, errors); });
}

Op Op::with_double_backward(const std::vector<DType>& dtypes, Device device,
                            const DoubleBackwardKernel& kernel,
                            detail::LaunchErrorSource errors) const {
  return changed([&](OpDefinition& op) {
    add_kernel(op, op.double_backward, dtypes, device, kernel, errors);
  });
}

Op Op::with_layouts(const std::vector<Layout>& layouts) const {
  return changed(
      [&](OpDefinition& op) { promise(op, [&](Promises& made) { made.layouts = layouts; }); });
}

Op Op::with_upstream_layouts(const std::vector<Layout>& layouts) const {
  return changed([&](OpDefinition& op) {
    promise(op, [&](Promises& made) { made.upstream_layouts = layouts; });
  });
}

Op Op::with_in_place(InPlace in_place) const {
  return changed([&](OpDefinition& op) {
    promise(op, [&](Promises& made) { made.in_place.push_back(in_place); });
  });
}

Op Op::with_determinism() const {
  return changed(
      [](OpDefinition& op) { promise(op, [](Promises& made) { made.is_deterministic = true; }); });
}

Op Op::with_exemption(const std::string& property, const std::string& reason) const {
  return changed([&](OpDefinition& op) {
    if (reason.empty()) throw_error("the exemption from {} needs a reason", property);
    op.exemptions[property] = reason;
  });
}

Op Op::without_kernels() const {
  return changed([](OpDefinition& op) {
    op.forward.clear();
    op.backward.clear();
    op.jvp.clear();
    op.double_backward.clear();
    op.promises.clear();
    op.exemptions.clear();
    op.thread_safe_kernels = false;
    op.accumulates_all = false;
    for (auto& input : op.inputs) input.accumulates = false;
    op.arithmetic.reset();
    op.quantised.reset();
    op.rounds_stochastically = false;
    op.known_losses.clear();
  });
}

Op Op::with_thread_safe_kernels() const {
  return changed([](OpDefinition& op) { op.thread_safe_kernels = true; });
}

Op Op::with_accumulation() const {
  return changed([](OpDefinition& op) { op.accumulates_all = true; });
}

Op Op::with_accumulation(const std::string& input) const {
  return changed([&](OpDefinition& op) { declared_input(op, input).accumulates = true; });
}

Op Op::with_arithmetic(Arithmetic arithmetic) const {
  if (arithmetic >= Arithmetic::FP8) return with_arithmetic(arithmetic, Quantised::Operands);
  return changed([&](OpDefinition& op) {
    op.arithmetic = arithmetic;
    op.quantised.reset();
  });
}

Op Op::with_arithmetic(Arithmetic arithmetic, Quantised quantised) const {
  return changed([&](OpDefinition& op) {
    if (arithmetic < Arithmetic::FP8) {
      throw_error("{} has no quantised {}; expected fp8, mxfp8, mxfp4, nvfp4 or int8",
                  to_string(arithmetic), to_string(quantised));
    }
    op.arithmetic = arithmetic;
    op.quantised = quantised;
  });
}

Op Op::with_stochastic_rounding() const {
  return changed([](OpDefinition& op) { op.rounds_stochastically = true; });
}

Op Op::with_known_loss(DType dtype, double factor, const std::string& reason) const {
  return changed([&](OpDefinition& op) {
    if (!(factor > 1 && std::isfinite(factor)))
      throw_error("a known loss needs a finite factor above 1, got {}", factor);
    if (reason.empty()) throw Error("a known loss needs a reason");
    op.known_losses[dtype] = {factor, reason};
  });
}

std::optional<KnownLoss> Op::known_loss(DType dtype) const {
  const auto found = definition_->known_losses.find(dtype);
  return found == definition_->known_losses.end() ? std::nullopt : std::optional(found->second);
}

const std::string& Op::name() const { return definition_->name; }
const Attrs& Op::default_attrs() const { return definition_->attrs; }
const std::vector<Example>& Op::examples() const { return definition_->examples; }

bool Op::is_differentiable() const { return definition_->differentiable; }
bool Op::accumulates(int input) const {
  return definition_->accumulates_all || definition_->input(input).accumulates;
}
const std::map<std::string, std::string>& Op::exemptions() const { return definition_->exemptions; }

bool Op::takes_complex() const {
  return definition_->complex_reference_in_double || std::ranges::any_of(dtypes(), is_complex);
}

std::vector<std::string> Op::input_names() const {
  std::vector<std::string> names(
      std::max(definition_->inputs.size(), definition_->arity.value_or(0)));
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = definition_->input(i).name;
  return names;
}

std::vector<DType> Op::dtypes() const {
  std::vector<DType> dtypes = float_dtypes();
  std::ranges::copy(float8_dtypes(), std::back_inserter(dtypes));
  std::ranges::copy(complex_dtypes(), std::back_inserter(dtypes));
  std::erase_if(dtypes, [&](DType dtype) { return devices(dtype).empty(); });
  return dtypes;
}

std::vector<Device> Op::devices(DType dtype) const {
  std::vector<Device> devices;
  for (const auto& [key, kernel] : definition_->backward) {
    if (key.first == dtype) devices.push_back(key.second->device(0));
  }
  std::ranges::sort(devices, {}, [](Device device) { return to_string(device); });
  return devices;
}

ForwardKernel Op::forward(DType dtype, Device device) const {
  return find_for(definition_->forward, dtype, device);
}

BackwardKernel Op::backward(DType dtype, Device device) const {
  return find_for(definition_->backward, dtype, device);
}

JvpKernel Op::jvp(DType dtype, Device device) const {
  return find_for(definition_->jvp, dtype, device);
}

DoubleBackwardKernel Op::double_backward(DType dtype, Device device) const {
  return find_for(definition_->double_backward, dtype, device);
}

Promises Op::promises(DType dtype, Device device) const {
  return find_for(definition_->promises, dtype, device);
}

std::string to_string(const Op& op) {
  const std::vector<std::string> inputs = op.input_names();
  return fmt::format("{}({}{}{})", op.name(), inputs.empty() ? "..." : detail::join(inputs, ", "),
                     op.default_attrs().empty() ? "" : "; ", to_string(op.default_attrs()));
}

std::ostream& operator<<(std::ostream& stream, const Op& op) { return stream << to_string(op); }

}  // namespace gradcheck
