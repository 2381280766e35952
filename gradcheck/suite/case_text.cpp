// A case as text: its id, its C++, and the command that replays it.
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <sstream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/platform.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/case_labels.hpp>

namespace gradcheck {
namespace {

using detail::join;
using detail::shell_word;

std::string literal(const std::string& text) {
  std::ostringstream stream;
  stream << std::quoted(text);
  return stream.str();
}

std::string literal(DType dtype) {
  std::string name = dtype == DType::Bool ? "Bool" : detail::upper_case(to_string(dtype));
  std::erase(name, '_');
  return "DType::" + name;
}

std::string literal(const AttrValue& value) {
  if (std::holds_alternative<std::string>(value.variant())) return literal(to_string(value));
  const bool is_list = std::holds_alternative<std::vector<Index>>(value.variant());
  return is_list ? "std::vector<Index>{" + to_string(value) + "}" : to_string(value);
}

std::string literal(const Shape& shape) { return "{" + join(shape.extents(), ", ") + "}"; }

std::string literal(double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "HUGE_VAL" : "-HUGE_VAL";
  return value == 0 && std::signbit(value) ? "-0.0" : fmt::format("{}", value);
}

std::string literal(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return "Tensor::from_parts(" + literal(tensor.parts()) + ")";
  if (tensor.size() > detail::CaseLabels::kLongestLiteral)
    return "/* the given " + to_string(tensor.shape()) + " tensor */";
  return fmt::format("Tensor({}, {}, {{{}}})", literal(tensor.dtype()), literal(tensor.shape()),
                     join(tensor.values(), ", ", [](double value) { return literal(value); }));
}

std::string literal(const Gold& gold) {
  const Tensor& values = gold.values();
  if (values.dtype() != DType::I64 || values.size() > detail::CaseLabels::kLongestLiteral)
    return literal(values);
  return "{" + join(std::span(values.data<std::int64_t>(), values.size()), ", ") + "}";
}

template <class Items>
std::string list_literal(const Items& items) {
  return "{" + join(items, ", ", [](const auto& item) { return literal(item); }) + "}";
}

Random absorb(Random hash, const Tensor& tensor) {
  return hash.stream({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
}

// The flags that give the command this config, if there are any.
std::optional<std::string> config_flags(const GradientCheckConfig& config) {
  for (const std::string& name : GradientCheckConfig::preset_names()) {
    GradientCheckConfig preset = GradientCheckConfig::preset(name);
    std::string flags = name == "default" ? "" : " --preset " + name;
    if (config.max_evaluations)
      flags += fmt::format(" --max-evaluations {}", *config.max_evaluations);
    if (config.precision != preset.precision && config.precision != Precision::Automatic) {
      preset.precision = config.precision;
      flags += config.precision == Precision::Real ? " --precision real" : " --precision double";
    }
    preset.max_evaluations = config.max_evaluations;
    if (config.max_resolution) flags += fmt::format(" --max-resolution {}", *config.max_resolution);
    preset.max_resolution = config.max_resolution;
    if (config.probe_on_host) flags += " --probe-on-host";
    preset.probe_on_host = config.probe_on_host;
    preset.threads = config.threads;
    preset.time_limit = config.time_limit;
    if (preset == config) return flags;
  }
  return std::nullopt;
}

bool has_default_properties(const std::vector<GradientProperty>& properties) {
  const std::vector<GradientProperty> defaults = GradientProperty::defaults();
  return std::ranges::mismatch(defaults, properties).in1 == defaults.end();
}

}  // namespace

std::vector<Device> detail::CaseLabels::devices(const GradientTestCase& test_case) {
  if (test_case.device_) return {*test_case.device_};
  const std::vector<Device> devices = test_case.operation_.devices(test_case.dtype_);
  return devices.empty() ? std::vector{Device::cpu()} : devices;
}

Result detail::CaseLabels::blank_result(const GradientTestCase& test_case, Device device) {
  Result result;
  result.id = test_case.id(device);
  result.op = test_case.operation_.name();
  result.dtype = test_case.dtype_;
  result.device = device;
  result.shapes = test_case.input_shapes_;
  result.attrs = test_case.changed_attrs();
  result.seed = test_case.seed_;
  result.arithmetic = OpDefinition::of(test_case.operation_).arithmetic;
  result.known_loss = test_case.operation_.known_loss(test_case.dtype_);
  result.replay = test_case.replay(device);
  return result;
}

Attrs GradientTestCase::changed_attrs() const {
  Attrs changed;
  for (const auto& [name, value] : attrs_) {
    if (value != operation_.default_attrs().at(name)) changed.set(name, value);
  }
  return changed;
}

std::string GradientTestCase::id(Device device) const {
  std::string id = fmt::format("{}/{}/{}/{}", operation_.name(), to_string(dtype_),
                               to_string(device), format_shapes(input_shapes_));
  for (const auto& [name, value] : changed_attrs()) id += "/" + name + "=" + to_string(value);
  const auto add_dtypes = [&](std::string_view kind, const std::map<int, DType>& dtypes) {
    for (const auto& [index, dtype] : dtypes)
      id += fmt::format("/{}{}:{}", kind, index, to_string(dtype));
  };
  add_dtypes("input", input_dtypes_);
  add_dtypes("output", output_dtypes_);
  add_dtypes("gradient", gradient_dtypes_);
  if (!inputs_.empty() || upstream_) {
    Random hash(0);
    for (const auto& [index, tensor] : inputs_) hash = absorb(hash.stream(index), *tensor);
    if (upstream_) {
      for (const Tensor& tensor : *upstream_) hash = absorb(hash.stream("upstream"), tensor);
    }
    id += fmt::format("/data:{:08x}", hash.bits(0) >> 32U);
  }
  return id + fmt::format("/seed:{}", seed_);
}

std::optional<std::string> GradientTestCase::command(Device device) const {
  const std::optional<std::string>& source = detail::OpDefinition::of(operation_).source;
  const std::optional<std::string> config = config_flags(config_);
  if (!source || !data_flags_ || !config || !spatial_checks_.empty() ||
      !has_default_properties(properties_))
    return std::nullopt;

  std::vector<std::string> plugins{*source};
  std::string flags = *config;
  for (const auto& [name, value] : changed_attrs()) {
    flags += " --attr " + shell_word(name + "=" + to_string(value));
  }
  for (std::size_t i = GradientProperty::defaults().size(); i < properties_.size(); ++i) {
    const std::optional<std::string> plugin = properties_[i].source();
    if (!plugin) return std::nullopt;
    if (std::ranges::count(plugins, *plugin) == 0) plugins.push_back(*plugin);
    flags += " --property " + shell_word(properties_[i].name());
  }
  std::erase(plugins, "");
  return fmt::format(
      "gradcheck check {}{} {} --device {} --seed {}{}", shell_word(operation_.name()),
      join(plugins, "", [](const auto& path) { return " --plugin " + shell_word(path); }),
      *data_flags_, to_string(device), seed_, flags);
}

std::string GradientTestCase::replay(Device device) const {
  if (const std::optional<std::string> line = command(device)) return *line;
  GradientTestCase pinned = with_device(device);
  pinned.config_.threads = 0;
  pinned.config_.time_limit.reset();
  return to_string(pinned) + ".run()";
}

std::string to_string(const GradientTestCase& test_case) {
  const GradientTestCase& c = test_case;
  const bool in_catalogue = detail::OpDefinition::of(c.operation_).source == "";
  std::string text = fmt::format("GradientTestCase({}, {}, {})",
                                 in_catalogue ? literal(c.operation_.name()) : c.operation_.name(),
                                 literal(c.dtype_), list_literal(c.input_shapes_));
  const auto add = [&](std::string_view builder, const auto&... arguments) {
    text += fmt::format(".with_{}({})", builder,
                        join(std::vector{fmt::format("{}", arguments)...}, ", "));
  };
  if (c.device_) {
    add("device", c.device_->is_cpu()
                      ? "Device::cpu()"
                      : fmt::format("Device::{}({})", detail::Platform::of(*c.device_).name(),
                                    c.device_->index()));
  }
  if (c.seed_ != 0) add("seed", c.seed_);
  for (const auto& [name, value] : c.changed_attrs()) add("attr", literal(name), literal(value));
  for (const auto& [index, dtype] : c.input_dtypes_) add("input_dtype", index, literal(dtype));
  for (const auto& [index, dtype] : c.output_dtypes_) add("output_dtype", index, literal(dtype));
  for (const auto& [index, dtype] : c.gradient_dtypes_)
    add("gradient_dtype", index, literal(dtype));
  for (const auto& [index, tensor] : c.inputs_) add("input", index, literal(*tensor));
  if (c.upstream_) {
    add("upstream",
        c.upstream_->size() == 1 ? literal(c.upstream_->front()) : list_literal(*c.upstream_));
  }
  for (const SpatialCheck& check : c.spatial_checks_) {
    add("spatial_check", fmt::format("{{{}, {}, {}, {}, {}}}", literal(check.tensor), check.offset,
                                     literal(check.gold), check.rel_tol, check.abs_floor));
  }
  if (c.config_ != GradientCheckConfig()) add("config", to_string(c.config_));

  const auto named = [](const GradientProperty& property) {
    return (property.is_built_in() ? "GradientProperty::" : "") + property.name();
  };
  if (!has_default_properties(c.properties_)) {
    add("only_properties", "{" + join(c.properties_, ", ", named) + "}");
    return text;
  }
  for (std::size_t i = GradientProperty::defaults().size(); i < c.properties_.size(); ++i) {
    add("property", named(c.properties_[i]));
  }
  return text;
}

std::ostream& operator<<(std::ostream& stream, const GradientTestCase& test_case) {
  return stream << to_string(test_case);
}

}  // namespace gradcheck
