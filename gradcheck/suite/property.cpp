#include <algorithm>
#include <ostream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/registry.hpp>
#include <gradcheck/suite/property.hpp>

namespace gradcheck {

struct GradientProperty::Custom {
  std::string name;
  Check check;
  std::optional<std::string> source;
};

std::vector<GradientProperty> GradientProperty::defaults() {
  return {NumericalConsistency, Finiteness, ShapeConsistency, ForwardConsistency, BufferSafety};
}

GradientProperty::GradientProperty(std::string name, Check check) {
  if (name.empty() || !check) throw Error("a property needs a name and a check");
  custom_ = std::make_shared<Custom>(Custom{std::move(name), std::move(check), std::nullopt});
}

std::string GradientProperty::name() const { return custom_ ? custom_->name : built_in_.name; }

PropertyResult GradientProperty::check(CheckContext& context) const {
  PropertyResult result = custom_ ? custom_->check(context) : built_in_.check(context);
  result.name = name();
  return result;
}

// A default one would be dropped from a case without a word.
bool GradientProperty::gives_way_to(const GradientProperty& other) const {
  return is_built_in() && !other.is_built_in() && std::ranges::count(defaults(), *this) == 0;
}

std::optional<std::string> GradientProperty::source() const {
  return custom_ ? custom_->source : "";
}

std::ostream& operator<<(std::ostream& stream, const GradientProperty& property) {
  return stream << property.name();
}

void Registry::add(const GradientProperty& property) {
  using Custom = GradientProperty::Custom;
  const auto added = std::make_shared<GradientProperty>(property);
  if (property.custom_) {
    added->custom_ =
        std::make_shared<Custom>(Custom{property.name(), property.custom_->check, source_});
  }
  const auto taken = properties_.find(property.name());
  if (taken != properties_.end() && !taken->second->gives_way_to(property))
    detail::throw_error("a property named '{}' is already registered", property.name());
  properties_.insert_or_assign(property.name(), added);
}

}  // namespace gradcheck
