#include <algorithm>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/config_fields.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/registry.hpp>
#include <gradcheck/python/arrays.hpp>
#include <gradcheck/python/kernels.hpp>
#include <gradcheck/python/request.hpp>

namespace gradcheck::python {
namespace {

using detail::OpDefinition;
using detail::throw_error;

template <class T>
T field(nb::handle object, const char* name) {
  T value{};
  if (!nb::try_cast(object.attr(name), value))
    throw_error("{} cannot be {}", name, nb::repr(object.attr(name)).c_str());
  return value;
}

// Reads the name of one of the first `count` values of an enum, in either case.
template <class Enum>
Enum enum_field(nb::handle object, const char* name, int count) {
  const auto given = field<std::string>(object, name);
  std::vector<std::string> known;
  for (int i = 0; i < count; ++i) {
    known.push_back(detail::lower_case(to_string(static_cast<Enum>(i))));
    if (known.back() == detail::lower_case(given)) return static_cast<Enum>(i);
  }
  throw_error("unknown {} '{}'; expected one of: {}", name, detail::printable(given),
              detail::join(known, ", "));
}

GradientCheckConfig config_of(nb::handle given) {
  GradientCheckConfig config;
  detail::for_each_field(config, [&]<class T>(const char* name, T& value) {
    if constexpr (std::is_same_v<T, Stencil>) {
      value = enum_field<T>(given, name, static_cast<int>(Stencil::Extrapolated) + 1);
    } else if constexpr (std::is_same_v<T, Precision>) {
      value = enum_field<T>(given, name, static_cast<int>(Precision::Real) + 1);
    } else {
      value = field<T>(given, name);
    }
  });
  config.threads = field<int>(given, "threads");
  config.time_limit = field<std::optional<double>>(given, "time_limit");
  return config;
}

std::vector<Tensor> copies_of(nb::handle arrays) {
  std::vector<Tensor> tensors;
  for (const nb::handle array : arrays) tensors.push_back(copy_of(array));
  return tensors;
}

// No property then draws an index or a mask that the function would not take.
Domain fixed_at(const Tensor& tensor) {
  return Domain::custom([values = (is_complex(tensor.dtype()) ? tensor.parts() : tensor).values()](
                            const Draw&) { return values; });
}

class CaseBuilder {
 public:
  CaseBuilder(nb::handle request, Callbacks& callbacks)
      : request_(request),
        callbacks_(callbacks),
        device_(Device::parse(field<std::string>(request, "device"))) {
    for (const nb::handle input : request.attr("inputs")) {
      inputs_.push_back(copy_of(input.attr("array")));
      shapes_.push_back(inputs_.back().shape());
      // The case has the dtype of the narrowest input that gets a gradient.
      const auto unit = [](DType dtype) { return float_format(real_dtype(dtype)).unit_roundoff; };
      if (field<bool>(input, "differentiable") &&
          (!dtype_ || unit(inputs_.back().dtype()) > unit(*dtype_)))
        dtype_ = inputs_.back().dtype();
    }
    for (const nb::handle output : request.attr("outputs"))
      output_shapes_.emplace_back(field<std::vector<Index>>(output, "shape"));
  }

  GradientTestCase build() {
    Op op =
        with_kernels(OpDefinition::changed(truth(), [&](OpDefinition& each) { declare(each); }));
    const nb::object config = request_.attr("config");
    op = with_rounding_of(config, op);
    if (const nb::object surrogate = request_.attr("surrogate"); !surrogate.is_none())
      op = with_surrogate(op, kernels(surrogate));
    if (const auto loss =
            field<std::optional<std::pair<double, std::string>>>(config, "known_loss"))
      op = op.with_known_loss(dtype_.value(), loss->first, loss->second);
    std::vector<GradientProperty> properties;
    for (const std::string& name : field<std::vector<std::string>>(request_, "properties"))
      properties.push_back(Registry::builtin().property(name));
    GradientTestCase test_case = GradientTestCase(op, dtype_.value(), shapes_)
                                     .with_device(device_)
                                     .with_only_properties(properties)
                                     .with_config(config_of(config))
                                     .with_seed(field<std::uint64_t>(request_, "seed"))
                                     .with_inputs(std::move(inputs_));
    const nb::object upstream = request_.attr("upstream");
    return upstream.is_none() ? test_case : test_case.with_upstream(copies_of(upstream));
  }

 private:
  bool is_wide() const { return real_dtype(*dtype_) == DType::F64; }
  PythonKernels kernels(nb::handle object) const { return {object, &callbacks_}; }

  // An op with just the reference, and the f64 kernels that come with it.
  Op truth() const {
    const nb::object entry = request_.attr("catalogue");
    if (!entry.is_none()) return borrowed(entry);
    Op op(field<std::string>(request_, "name"));
    const nb::object precise = request_.attr("precise");
    if (precise.is_none()) return op;
    if (is_wide())
      return OpDefinition::changed(
          op, [&](OpDefinition& each) { each.reference_kernel = kernels(precise).forward(); });
    const DType wide = detail::widest(*dtype_);
    const Op forward = op.with_forward(wide, device_, kernels(precise).forward());
    return field<bool>(precise, "has_backward")
               ? forward.with_backward(wide, device_, kernels(precise).backward())
               : forward;
  }

  Op borrowed(nb::handle entry) const {
    const Op whole = catalogue(field<std::string>(entry, "name"));
    const DType wide = detail::widest(*dtype_);
    return OpDefinition::changed(whole.without_kernels(), [&](OpDefinition& op) {
      for (const auto& [name, value] :
           field<std::map<std::string, AttrValue::Variant>>(entry, "attrs"))
        op.attrs.replace(name, std::visit([](const auto& held) { return AttrValue(held); }, value));
      require_fit(op);
      poll_in(op.reference_in_double);
      poll_in(op.reference_in_real);
      poll_in(op.complex_reference_in_double);
      poll_in(op.complex_reference_in_real);
      if (is_wide()) return;
      const auto is_f64 = [&](const auto& kernel) { return kernel.first.first == wide; };
      std::ranges::copy_if(OpDefinition::of(whole).forward,
                           std::inserter(op.forward, op.forward.end()), is_f64);
      std::ranges::copy_if(OpDefinition::of(whole).backward,
                           std::inserter(op.backward, op.backward.end()), is_f64);
    });
  }

  void require_fit(const OpDefinition& op) const {
    if (!op.differentiable) throw Error("it is not differentiable");
    op.require_input_count(shapes_.size());
    if (std::ranges::any_of(inputs_, is_complex, &Tensor::dtype) && !op.complex_reference_in_double)
      throw Error("it has no complex reference");
    const std::vector<Shape> shapes =
        op.shape_rule ? op.shape_rule(shapes_, op.attrs) : std::vector{broadcast(shapes_)};
    if (shapes != output_shapes_) {
      throw_error("its outputs have the shapes {}, but the function's have {}{}",
                  format_shapes(shapes), format_shapes(output_shapes_),
                  op.attrs.empty() ? "" : "; it has the attributes " + to_string(op.attrs));
    }
  }

  template <class T>
  void poll_in(detail::Reference<T>& reference) const {
    if (!reference) return;
    reference = [inner = reference, callbacks = &callbacks_](Inputs<T> in, Outputs<T> out,
                                                             const Attrs& attrs) {
      callbacks->poll_signals();
      inner(in, out, attrs);
    };
  }

  void declare(OpDefinition& op) const {
    const bool is_borrowed = !request_.attr("catalogue").is_none();
    std::vector<detail::InputDeclaration> inputs;
    for (const nb::handle input : request_.attr("inputs")) {
      const Tensor& tensor = inputs_[inputs.size()];
      const bool is_constant = !field<bool>(input, "differentiable");
      const Domain usual =
          is_constant && !is_borrowed ? fixed_at(tensor) : op.input(inputs.size()).domain;
      inputs.push_back({.name = field<std::string>(input, "name"),
                        .domain = field<std::optional<Domain>>(input, "domain").value_or(usual),
                        .dtype = tensor.dtype(),
                        .constant = is_constant});
    }
    op.name = field<std::string>(request_, "name");
    op.inputs = std::move(inputs);
    op.outputs.clear();
    for (const nb::handle output : request_.attr("outputs"))
      op.outputs.push_back(
          {field<std::string>(output, "name"), parse_dtype(field<std::string>(output, "dtype"))});
    op.shape_rule = [shapes = output_shapes_](const std::vector<Shape>&, const Attrs&) {
      return shapes;
    };
    op.is_composite = true;
    op.copies_results = !is_borrowed;
    op.may_be_flat = field<bool>(request_, "may_be_flat");
    op.has_passed = field<bool>(request_, "has_passed");
  }

  // The f64 backward is then the surrogate's too.
  Op with_surrogate(const Op& op, const PythonKernels& surrogate) const {
    const DType wide = detail::widest(*dtype_);
    const Op changed = OpDefinition::changed(op, [&](OpDefinition& each) {
      each.surrogate = {.kernel_at = std::bind_front(&PythonKernels::forward_held_at, surrogate)};
      if (is_wide()) return;
      std::erase_if(each.backward, [&](const auto& kernel) { return kernel.first.first == wide; });
    });
    return !is_wide() && field<bool>(surrogate.kernels, "has_backward")
               ? changed.with_backward(wide, device_, surrogate.backward_alone())
               : changed;
  }

  Op with_kernels(Op op) const {
    const PythonKernels own = kernels(request_.attr("kernels"));
    op = op.with_forward(*dtype_, device_, own.forward());
    if (field<bool>(request_, "has_jvp")) op = op.with_jvp({*dtype_}, device_, own.jvp());
    if (!field<bool>(own.kernels, "has_backward")) return op;
    op = op.with_backward(*dtype_, device_, own.backward())
             .with_double_backward({*dtype_}, device_, own.double_backward());
    const auto strided = field<std::string>(request_, "strided");
    const std::vector aligned{Layout::Transposed, Layout::Sliced, Layout::Broadcast};
    if (strided == "upstream") return op.with_upstream_layouts(aligned);
    return strided == "none" ? op : op.with_layouts(strided == "all" ? all_layouts() : aligned);
  }

  nb::handle request_;
  Callbacks& callbacks_;
  Device device_;
  std::vector<Tensor> inputs_;
  std::vector<Shape> shapes_;
  std::vector<Shape> output_shapes_;
  std::optional<DType> dtype_;
};

}  // namespace

Op with_rounding_of(nb::handle config, Op op) {
  const auto quantised = enum_field<Quantised>(config, "quantised", 2);
  if (!config.attr("arithmetic").is_none()) {
    const auto arithmetic =
        enum_field<Arithmetic>(config, "arithmetic", static_cast<int>(Arithmetic::Int8) + 1);
    op = quantised == Quantised::Operands ? op.with_arithmetic(arithmetic)
                                          : op.with_arithmetic(arithmetic, quantised);
  } else if (quantised != Quantised::Operands) {
    throw Error("quantised intermediates need an arithmetic, such as fp8");
  }
  const auto rounding = field<std::string>(config, "rounding");
  if (rounding == "stochastic") return op.with_stochastic_rounding();
  if (rounding == "nearest") return op;
  throw Error(detail::unknown_name("rounding", rounding, {"nearest", "stochastic"}));
}

GradientTestCase case_of(nb::handle request, Callbacks& callbacks) {
  return CaseBuilder(request, callbacks).build();
}

}  // namespace gradcheck::python
