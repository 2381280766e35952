// Reading a JSON report. docs/reference/reports.md lists the fields that it needs.
#include <cmath>
#include <filesystem>
#include <fstream>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/json_values.hpp>

namespace gradcheck::detail {
namespace {

const Json& optional_field(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

double number_from(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  if (const auto value = parse_number<double>(json.get<std::string>())) return *value;
  throw_error("expected a number, got '{}'", json.get<std::string>());
}

std::optional<double> optional_number(const Json& object, const char* name) {
  const Json& json = optional_field(object, name);
  return json.is_null() ? std::nullopt : std::optional(number_from(json));
}

std::vector<double> peaks_from(const Json& shades) {
  const double least = number_from(shades.at("least"));
  const double ratio = number_from(shades.at("most")) / least;
  std::vector<double> peaks;
  for (const std::string& row : shades.at("rows").get<std::vector<std::string>>()) {
    if (row.find_first_not_of(".0123456789") != std::string::npos)
      throw_error("'{}' is no row of shades", row);
    for (const char shade : row)
      peaks.push_back(shade == '.' ? 0 : least * std::pow(ratio, (shade - '0') / 9.0));
  }
  return peaks;
}

Scatter scatter_from(const Json& json) {
  if (json.is_null()) return {};
  Scatter scatter{json.at("input_name"), {}};
  for (const char wrong : json.at("wrong").get<std::string>()) {
    const auto value = [&](const char* name) {
      return number_from(json.at(name).at(scatter.points.size()));
    };
    scatter.points.push_back({value("input"), value("truth"), value("error"), wrong == '1'});
  }
  return scatter;
}

ErrorMap map_from(const Json& json) {
  if (json.is_null()) return {};
  ErrorMap map(Shape(json.at("shape").get<std::vector<Index>>()));
  json.at("histogram").get_to(map.histogram);
  map.cells.clear();
  for (const std::string& row : json.at("rows").get<std::vector<std::string>>()) {
    if (map.cells.empty()) map.columns = std::ssize(row);
    if (std::ssize(row) != map.columns || row.find_first_not_of(kLevelLetters) != std::string::npos)
      throw_error("'{}' is no row of this map", row);
    for (const char letter : row)
      map.cells.push_back(
          static_cast<std::int8_t>(kLevelLetters.find(letter) + ErrorMap::kUnmeasured));
  }
  const Json& shades = optional_field(json, "shades");
  map.peaks = shades.is_null() ? std::vector<double>(map.cells.size()) : peaks_from(shades);
  if (map.peaks.size() != map.cells.size()) throw Error("a map has not one shade for each cell");
  return map;
}

Fault fault_from(const Json& json) {
  Fault fault{.tensor = json.at("tensor"),
              .description = json.at("description"),
              .count = json.at("count"),
              .quantity = json.at("quantity"),
              .map = map_from(optional_field(json, "map")),
              .scatter = scatter_from(optional_field(json, "scatter"))};
  for (const Json& element : json.at("worst")) {
    fault.worst.push_back({element.at("coordinates"), number_from(element.at("actual")),
                           number_from(element.at("expected")),
                           number_from(element.at("budget_used")), element.value("actual_text", ""),
                           element.value("expected_text", ""), optional_number(element, "input")});
  }
  if (const Json& pattern = optional_field(json, "pattern"); !pattern.is_null())
    fault.diagnosis = {enum_from(pattern, "pattern", Pattern::NotRounding), json.at("diagnosis")};
  return fault;
}

PropertyResult property_from(const Json& json) {
  PropertyResult property{json.at("name"), enum_from(json.at("verdict"), "verdict", Verdict::Error),
                          json.value("message", ""), optional_number(json, "resolution")};
  for (const Json& fault : optional_field(json, "faults"))
    property.faults.push_back(fault_from(fault));
  property.reason = json.value("reason", "");
  return property;
}

Result result_from(const Json& json) {
  Result result;
  json.at("id").get_to(result.id);
  json.at("op").get_to(result.op);
  result.dtype = parse_dtype(json.at("dtype").get<std::string>());
  result.device = Device::parse(json.at("device").get<std::string>());
  result.shapes = shapes_from(json.at("shapes"));
  result.attrs = attrs_from(optional_field(json, "attrs"));
  json.at("seed").get_to(result.seed);
  if (const Json& arithmetic = optional_field(json, "arithmetic"); !arithmetic.is_null())
    result.arithmetic = enum_from(arithmetic, "arithmetic", Arithmetic::Int8);
  if (const Json& loss = optional_field(json, "known_loss"); !loss.is_null())
    result.known_loss = {loss.at("factor"), loss.at("reason")};
  result.verdict = enum_from(json.at("verdict"), "verdict", Verdict::Error);
  result.message = json.value("message", "");
  result.resolution = optional_number(json, "resolution");
  result.coarse_resolution = optional_number(json, "coarse_resolution");
  result.budget_used = optional_number(json, "budget_used");
  result.evaluations = json.value("evaluations", Index{0});
  if (const Json& device = optional_field(json, "probe_device"); !device.is_null())
    result.probe_device = Device::parse(device.get<std::string>());
  result.seconds = optional_number(json, "seconds").value_or(0);
  for (const Json& property : json.at("properties"))
    result.properties.push_back(property_from(property));
  result.replay = json.value("replay", "");
  if (const Json& fuzz = optional_field(json, "fuzz"); !fuzz.is_null())
    result.fuzz = {
        fuzz.at("cases"), fuzz.at("passed"), fuzz.at("failed"),           fuzz.at("excused"),
        fuzz.at("file"),  fuzz.at("code"),   fuzz.value("magnitude", 0.0)};
  return result;
}

Selection selection_from(const Json& json) {
  if (json.is_null()) return {};
  Selection selection{.origin = json.at("origin"),
                      .conditions = json.at("conditions"),
                      .ops = json.at("ops"),
                      .named_ops = json.at("named_ops"),
                      .named_properties = json.at("named_properties")};
  for (const Json& name : json.at("dtypes"))
    selection.dtypes.push_back(parse_dtype(name.get<std::string>()));
  for (const Json& name : json.at("devices"))
    selection.devices.push_back(Device::parse(name.get<std::string>()));
  return selection;
}

Report report_from(const Json& json) {
  require_format(json, "report", kReportFormat);
  Report report{{}, json.value("run", ""), json.value("partial", false)};
  if (!optional_field(json, "cases").is_array()) throw Error("it has no list of cases");
  report.selection = selection_from(optional_field(json, "selection"));
  const Json& made = optional_field(json, "made");
  report.made = made.is_null() ? Provenance()
                               : Provenance{made.at("time"), made.at("version"), made.at("plugins"),
                                            made.at("machines")};
  report.not_run = json.value("not_run", report.not_run);
  for (const Json& entry : json.at("cases")) {
    if (entry.contains("carried_from")) {
      report.carried.push_back({result_from(entry), entry["carried_from"]});
      continue;
    }
    const Result& result = report.cases.emplace_back(result_from(entry));
    if (entry.contains("standard")) report.standards[result.id] = result_from(entry["standard"]);
    if (entry.contains("origin")) report.origins[result.id] = entry["origin"];
  }
  if (const Json& shard = optional_field(json, "shard"); !shard.is_null()) {
    report.shard = Shard::parse(shard.at("index").dump() + "/" + shard.at("count").dump());
    shard.at("positions").get_to(report.positions);
    if (report.positions.size() != report.cases.size())
      throw Error("the shard has not one position for each case");
  }
  return report;
}

}  // namespace

Attrs attrs_from(const Json& json) {
  Attrs attrs;
  for (const auto& [name, value] : json.items()) {
    attrs.set(name, value.is_boolean()          ? AttrValue(value.get<bool>())
                    : value.is_number_integer() ? AttrValue(value.get<Index>())
                    : value.is_number()         ? AttrValue(value.get<double>())
                    : value.is_string()         ? AttrValue(value.get<std::string>())
                                                : AttrValue(value.get<std::vector<Index>>()));
  }
  return attrs;
}

std::vector<Shape> shapes_from(const Json& json) {
  std::vector<Shape> shapes;
  for (const Json& extents : json) shapes.emplace_back(extents.get<std::vector<Index>>());
  return shapes;
}

Report read_report(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  try {
    if (!file) throw Error(std::generic_category().message(errno));
    if (std::filesystem::is_directory(path)) throw Error("it is a folder; name the reports in it");
    return report_from(Json::parse(file));
  } catch (const Json::exception& error) {
    throw_error("{}: not a JSON report, or a damaged one: {}", path, error.what());
  } catch (const Error& error) {
    throw_error("{}: {}", path, error.what());
  }
}

Result parse_result(const std::string& json) { return result_from(Json::parse(json)); }
Result decode_result(const std::string& bytes) { return result_from(Json::from_cbor(bytes)); }

}  // namespace gradcheck::detail
