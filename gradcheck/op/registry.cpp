// Registry::builtin() is generated from the files in ops/ and properties/, and adding a property
// is in suite/property.cpp.
#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/registry.hpp>

namespace gradcheck {
namespace {

template <class Map>
const auto& find(const Map& map, std::string_view kind, std::string_view name) {
  const auto found = map.find(name);
  if (found == map.end()) throw Error(detail::unknown_name(kind, name, detail::keys_of(map)));
  return found->second;
}

}  // namespace

void Registry::add(const Op& op) {
  const auto taken = ops_.find(op.name());
  if (taken != ops_.end() && detail::OpDefinition::of(taken->second).source != "")
    detail::throw_error("an op named '{}' is already registered", op.name());
  ops_.insert_or_assign(op.name(), source_ ? detail::OpDefinition::published(op, *source_) : op);
}

const Op& Registry::op(std::string_view name) const { return find(ops_, "op", name); }

const GradientProperty& Registry::property(std::string_view name) const {
  return *find(properties_, "property", name);
}

std::vector<std::string> Registry::op_names() const { return detail::keys_of(ops_); }
std::vector<std::string> Registry::property_names() const { return detail::keys_of(properties_); }

Op catalogue(std::string_view name) { return Registry::builtin().op(name); }

}  // namespace gradcheck
