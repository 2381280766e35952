#include <set>

#include <gradcheck/cli/selection.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {

std::vector<Op> selected_ops(const Library& library, const RunOptions& options) {
  std::vector<Op> ops;
  for (const std::string& name : options.ops.empty() ? library.default_ops : options.ops) {
    if (std::ranges::count(ops, name, &Op::name) == 0) ops.push_back(library.registry.op(name));
  }
  return ops;
}

std::vector<Op> ops_to_check(const Library& library, const RunOptions& options) {
  std::vector<Op> ops = selected_ops(library, options);
  if (options.ops.empty()) std::erase_if(ops, [](const Op& op) { return !op.is_differentiable(); });
  return ops;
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

std::vector<std::string> selected_properties(const Registry& registry,
                                             const CheckOptions& options) {
  const auto text = [](std::string_view item) { return std::string(item); };
  std::vector<std::string> names;
  for (const std::string& item : parse_items(options.properties, text)) {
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
  config.probe_on_host = options.probe_on_host;
  config.require_valid();
  return config;
}

}  // namespace gradcheck::cli
