#include <set>

#include <gradcheck/cli/selection.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {

std::vector<Op> selected_ops(const Library& library, const RunOptions& options) {
  std::vector<Op> ops;
  for (const std::string& name :
       options.ops.empty() ? library.default_ops : library.names_of(options.ops)) {
    const Op& op = library.op(name);
    if (std::ranges::count(ops, op.name(), &Op::name) == 0) ops.push_back(op);
  }
  return ops;
}

std::vector<Op> ops_to_check(const Library& library, const RunOptions& options) {
  std::vector<Op> ops = selected_ops(library, options);
  if (options.ops.empty()) std::erase_if(ops, [](const Op& op) { return !op.is_differentiable(); });
  return ops;
}

detail::Selection selection_of(const Library& library, const RunOptions& options,
                               std::string origin) {
  detail::Selection selection{.origin = std::move(origin),
                              .dtypes = parse_items(options.dtypes, parse_dtype),
                              .devices = parse_items(options.devices, Device::parse)};
  selection.named_ops = library.names_of(options.ops);
  selection.ops =
      options.only ? std::vector{library.op(*options.only).name()} : selection.named_ops;
  return selection;
}

Attrs selected_attrs(const std::vector<Op>& ops, const CheckOptions& options) {
  std::set<std::string> known;
  for (const Op& op : ops) {
    for (const auto& attr : op.default_attrs()) known.insert(attr.first);
  }
  Attrs attrs;
  for (const std::string& attr : options.attrs) {
    const std::size_t equals = attr.find('=');
    if (equals == std::string::npos)
      detail::throw_error("--attr: expected KEY=VALUE, got '{}'", attr);
    const std::string name = attr.substr(0, equals);
    if (!known.contains(name))
      throw Error(detail::unknown_name("attribute", name, {known.begin(), known.end()}));
    attrs.set(name, attr.substr(equals + 1));
  }
  return attrs;
}

std::vector<std::string> named_properties(const CheckOptions& options) {
  return parse_items(options.properties, [](std::string_view item) { return std::string(item); });
}

std::vector<std::string> selected_properties(const Registry& registry,
                                             const CheckOptions& options) {
  std::vector<std::string> names;
  for (const std::string& item : named_properties(options)) {
    for (const std::string& name : item == "all" ? registry.property_names() : std::vector{item})
      names.push_back(name);
  }
  return names;
}

GradientCheckConfig config_of(const CheckOptions& options) {
  GradientCheckConfig config = GradientCheckConfig::preset(options.preset);
  if (options.precision)
    config.precision = *options.precision == "real" ? Precision::Real : Precision::Double;
  config.max_evaluations = options.max_evaluations;
  config.threads = options.threads;
  config.max_resolution = options.max_resolution;
  config.probe_on_host = options.probe_on_host;
  config.require_valid();
  return config;
}

std::string config_flags(const CheckOptions& options) {
  std::string flags = "--preset " + options.preset;
  if (options.precision) flags += " --precision " + *options.precision;
  if (options.max_evaluations)
    flags += fmt::format(" --max-evaluations {}", *options.max_evaluations);
  if (options.max_resolution) flags += fmt::format(" --max-resolution {}", *options.max_resolution);
  return options.probe_on_host ? flags + " --probe-on-host" : flags;
}

}  // namespace gradcheck::cli
