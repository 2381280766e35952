#include <cmath>

#include <nlohmann/json.hpp>

#include <gradcheck/report/json.hpp>

namespace gradcheck {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

// JSON has no NaN or infinity, and null would not tell them apart.
Json number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json number(const std::optional<double>& value) { return value ? number(*value) : nullptr; }

Json json_of(const WrongElement& element);
Json json_of(const Fault& fault);
Json json_of(const PropertyResult& property);
Json json_of(const Result& result);
Json json_of(const Shape& shape) { return shape.extents(); }

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

Json json_of(const Attrs& attrs) {
  Json object = Json::object();
  for (const auto& [name, value] : attrs) {
    const double* const real = std::get_if<double>(&value.variant());
    object[name] = real != nullptr
                       ? number(*real)
                       : std::visit([](const auto& held) { return Json(held); }, value.variant());
  }
  return object;
}

Json json_of(const WrongElement& element) {
  return {{"coordinates", element.coordinates},
          {"actual", number(element.actual)},
          {"expected", number(element.expected)},
          {"budget_used", number(element.budget_used)}};
}

Json json_of(const Fault& fault) {
  return {{"input", fault.input},
          {"quantity", fault.quantity},
          {"description", fault.description},
          {"pattern", fault.diagnosis ? Json(to_string(fault.diagnosis->pattern)) : nullptr},
          {"diagnosis", fault.diagnosis ? Json(fault.diagnosis->description) : nullptr},
          {"count", fault.count},
          {"worst", json_of(fault.worst)}};
}

Json json_of(const PropertyResult& property) {
  return {{"name", property.name},
          {"verdict", to_string(property.verdict)},
          {"message", property.message},
          {"resolution", number(property.resolution)},
          {"faults", json_of(property.faults)}};
}

Json json_of(const Result& result) {
  return {{"id", result.id},
          {"op", result.op},
          {"dtype", to_string(result.dtype)},
          {"device", to_string(result.device)},
          {"shapes", json_of(result.shapes)},
          {"attrs", json_of(result.attrs)},
          {"seed", result.seed},
          {"arithmetic", result.arithmetic ? Json(to_string(*result.arithmetic)) : nullptr},
          {"verdict", to_string(result.verdict)},
          {"message", result.message},
          {"resolution", number(result.resolution)},
          {"evaluations", result.evaluations},
          {"probe_device", result.probe_device ? Json(to_string(*result.probe_device)) : nullptr},
          {"seconds", result.seconds},
          {"properties", json_of(result.properties)},
          {"replay", result.replay}};
}

}  // namespace

std::string to_json(const std::vector<Result>& results) {
  const Json report{{"format", kFormat}, {"cases", json_of(results)}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gradcheck
