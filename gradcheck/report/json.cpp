// Writing the JSON report.
#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/report/json.hpp>
#include <gradcheck/report/json_values.hpp>

namespace gradcheck {
namespace detail {
namespace {

// JSON has no NaN or infinity, and null would not tell them apart.
Json number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json number(const std::optional<double>& value) { return value ? number(*value) : nullptr; }

template <class Item, class Convert>
Json array_of(const std::vector<Item>& items, const Convert& convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json element_json(const WrongElement& element) {
  Json json{{"coordinates", element.coordinates},
            {"actual", number(element.actual)},
            {"expected", number(element.expected)},
            {"budget_used", number(element.budget_used)}};
  if (element.input) json["input"] = number(*element.input);
  if (!element.actual_text.empty()) json["actual_text"] = element.actual_text;
  if (!element.expected_text.empty()) json["expected_text"] = element.expected_text;
  return json;
}

// Pictures need no more digits, and reports stay small.
Json brief(double value) {
  return number(parse_number<double>(fmt::format("{:.4g}", value)).value_or(value));
}

Json shades_json(const ErrorMap& map) {
  double least = HUGE_VAL;
  double most = 0;
  for (const double peak : map.peaks) {
    if (peak > 0) least = std::min(least, peak);
    most = std::max(most, peak);
  }
  if (most == 0) return nullptr;
  std::vector<std::string> rows(map.peaks.size() / map.columns);
  for (std::size_t i = 0; i < map.peaks.size(); ++i) {
    const double share = most > least ? std::log(map.peaks[i] / least) / std::log(most / least) : 1;
    rows[i / map.columns] +=
        map.peaks[i] > 0 ? static_cast<char>('0' + std::lround(9 * share)) : '.';
  }
  return {{"least", brief(least)}, {"most", brief(most)}, {"rows", rows}};
}

Json scatter_json(const Scatter& scatter) {
  using Point = Scatter::Point;
  if (scatter.points.empty()) return nullptr;
  std::string wrong;
  for (const Point& point : scatter.points) wrong += point.is_wrong ? '1' : '0';
  const auto column = [&](double Point::* field) {
    return array_of(scatter.points, [&](const Point& point) { return brief(point.*field); });
  };
  return {{"input_name", scatter.input_name},
          {"input", column(&Point::input)},
          {"truth", column(&Point::truth)},
          {"error", column(&Point::error)},
          {"wrong", wrong}};
}

Json map_json(const ErrorMap& map) {
  if (map.empty()) return nullptr;
  std::vector<std::string> rows(map.cells.size() / map.columns);
  for (std::size_t i = 0; i < map.cells.size(); ++i)
    rows[i / map.columns] += kLevelLetters.at(map.cells[i] - ErrorMap::kUnmeasured);
  return {{"shape", map.shape.extents()},
          {"rows", rows},
          {"histogram", map.histogram},
          {"shades", shades_json(map)}};
}

Json fault_json(const Fault& fault) {
  return {{"tensor", fault.tensor},
          {"quantity", fault.quantity},
          {"description", fault.description},
          {"pattern", fault.diagnosis ? Json(to_string(fault.diagnosis->pattern)) : nullptr},
          {"diagnosis", fault.diagnosis ? Json(fault.diagnosis->description) : nullptr},
          {"count", fault.count},
          {"worst", array_of(fault.worst, element_json)},
          {"map", map_json(fault.map)},
          {"scatter", scatter_json(fault.scatter)}};
}

// Assigning fields is several times quicker than a list of pairs, which fuzzing notices.
Json property_json(const PropertyResult& property) {
  Json json;
  json["name"] = property.name;
  json["verdict"] = to_string(property.verdict);
  json["message"] = property.message;
  if (!property.reason.empty()) json["reason"] = property.reason;
  json["resolution"] = number(property.resolution);
  json["faults"] = array_of(property.faults, fault_json);
  return json;
}

Json result_json(const Result& result) {
  Json json;
  json["id"] = result.id;
  json["op"] = result.op;
  json["dtype"] = to_string(result.dtype);
  json["device"] = to_string(result.device);
  json["shapes"] = json_of(result.shapes);
  json["attrs"] = json_of(result.attrs);
  json["seed"] = result.seed;
  json["arithmetic"] = result.arithmetic ? Json(to_string(*result.arithmetic)) : nullptr;
  if (const std::optional<KnownLoss>& loss = result.known_loss)
    json["known_loss"] = {{"factor", loss->factor}, {"reason", loss->reason}};
  json["verdict"] = to_string(result.verdict);
  json["message"] = result.message;
  json["resolution"] = number(result.resolution);
  json["coarse_resolution"] = number(result.coarse_resolution);
  json["budget_used"] = number(result.budget_used);
  json["evaluations"] = result.evaluations;
  json["probe_device"] = result.probe_device ? Json(to_string(*result.probe_device)) : nullptr;
  json["seconds"] = result.seconds;
  json["properties"] = array_of(result.properties, property_json);
  json["replay"] = result.replay;
  if (const std::optional<FuzzRecord>& fuzz = result.fuzz) {
    json["fuzz"] = {{"cases", fuzz->cases},     {"passed", fuzz->passed}, {"failed", fuzz->failed},
                    {"excused", fuzz->excused}, {"file", fuzz->file},     {"code", fuzz->code}};
    if (fuzz->magnitude > 0) json["fuzz"]["magnitude"] = fuzz->magnitude;
  }
  return json;
}

Json selection_json(const Selection& selection) {
  const auto name = [](const auto& each) { return to_string(each); };
  return {{"origin", selection.origin},
          {"conditions", selection.conditions},
          {"ops", selection.ops},
          {"dtypes", array_of(selection.dtypes, name)},
          {"devices", array_of(selection.devices, name)},
          {"named_ops", selection.named_ops},
          {"named_properties", selection.named_properties}};
}

}  // namespace

std::string to_string(Change change) {
  constexpr std::array kNames{
      "newly_failing", "less_accurate", "newly_undecided", "still_failing", "fixed", "new", "gone"};
  return kNames.at(static_cast<std::size_t>(change));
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

Json json_of(const std::vector<Shape>& shapes) {
  return array_of(shapes, [](const Shape& shape) { return shape.extents(); });
}

Json json_of(const Report& report) {
  Json json{{"format", kReportFormat}, {"run", report.run}, {"partial", report.is_partial}};
  const Provenance& made = report.made;
  json["made"] = {{"time", made.time},
                  {"version", made.version},
                  {"plugins", made.plugins},
                  {"machines", made.machines}};
  if (report.shard) {
    json["shard"] = {{"index", report.shard->index},
                     {"count", report.shard->count},
                     {"positions", report.positions}};
  }
  if (report.changes) {
    json["changes"] = array_of(*report.changes, [](const CaseChange& each) {
      return Json{{"id", each.id}, {"change", to_string(each.change)}, {"note", each.note}};
    });
  }
  if (!report.selection.origin.empty()) json["selection"] = selection_json(report.selection);
  json["not_run"] = report.not_run;
  json["cases"] = array_of(report.cases, [&](const Result& result) {
    Json entry = result_json(result);
    if (const auto standard = report.standards.find(result.id); standard != report.standards.end())
      entry["standard"] = result_json(standard->second);
    if (report.origins.contains(result.id)) entry["origin"] = report.origins.at(result.id);
    return entry;
  });
  for (const CarriedCase& each : report.carried)
    json["cases"].emplace_back(result_json(each.result))["carried_from"] = each.origin;
  return json;
}

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string as_stored(const std::string& text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  return is_ascii ? text : Json::parse(text_of(text)).get<std::string>();
}

std::string json_text(const Report& report) { return text_of(json_of(report)); }

std::string encode(const Result& result) {
  std::string bytes;
  Json::to_cbor(result_json(result), bytes);
  return bytes;
}

}  // namespace detail

std::string to_json(const std::vector<Result>& results) { return detail::json_text({results}); }

}  // namespace gradcheck
