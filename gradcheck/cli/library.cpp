// Loading plug-ins.
#include <algorithm>

#include <fnmatch.h>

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

std::vector<std::string> Library::names_of(
    const std::vector<std::string>& names_or_patterns) const {
  std::vector<std::string> names;
  for (const std::string& given : names_or_patterns) {
    if (given.find_first_of("*?[") == std::string::npos ||
        std::ranges::count(default_ops, given, detail::printable) > 0) {
      names.push_back(op(given).name());
      continue;
    }
    const auto matches = [&](const std::string& name) {
      return fnmatch(given.c_str(), name.c_str(), 0) == 0 && op(name).is_differentiable();
    };
    if (std::ranges::none_of(default_ops, matches))
      detail::throw_error("no op with a gradient matches '{}'; `gradcheck list` names them", given);
    std::ranges::copy_if(default_ops, std::back_inserter(names), matches);
  }
  return names;
}

}  // namespace gradcheck::cli
