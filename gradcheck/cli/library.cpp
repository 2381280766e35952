// Loading plug-ins.
#include <algorithm>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::cli {

Library::Library(const std::vector<std::string>& plugins, const Host& host) {
  for (const std::string& plugin : plugins) {
    if (!plugin.ends_with(".py")) {
      load_detached(plugin, [&] {
        std::ranges::move(registry.load_plugin(plugin), std::back_inserter(default_ops));
      });
      continue;
    }
    if (!host.load_python)
      detail::throw_error("plug-in {}: a Python file needs the command that `pip install` brings",
                          plugin);
    detail::naming("plug-in " + plugin, [&] {
      for (const Op& op : host.load_python(plugin)) {
        registry.add(detail::OpDefinition::published(op, plugin));
        default_ops.push_back(op.name());
      }
    });
  }
  if (plugins.empty()) default_ops = registry.op_names();
}

const Op& Library::op(const std::string& name) const {
  const auto shown = std::ranges::find(default_ops, name, detail::printable);
  return registry.op(shown == default_ops.end() ? name : *shown);
}

}  // namespace gradcheck::cli
