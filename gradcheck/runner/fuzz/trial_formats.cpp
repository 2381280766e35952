#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/config_fields.hpp>
#include <gradcheck/io/safetensors.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/report/json_values.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>

namespace gradcheck::detail {
namespace {

constexpr int kReplayFormat = 1;
constexpr const char* kMetadataKey = "gradcheck";

Json config_json(const GradientCheckConfig& config) {
  Json json = Json::object();
  if (config == GradientCheckConfig{.threads = config.threads}) return json;
  for_each_field(config, [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      json[name] = to_string(value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      json[name] = value;
    } else if (value) {
      json[name] = *value;
    }
  });
  return json;
}

GradientCheckConfig config_from(const Json& json) {
  GradientCheckConfig config;
  for_each_field(config, [&]<class T>(const char* name, T& value) {
    if (!json.contains(name)) return;
    if constexpr (std::is_same_v<T, Stencil>) {
      value = enum_from(json[name], name, Stencil::Extrapolated);
    } else if constexpr (std::is_same_v<T, Precision>) {
      value = enum_from(json[name], name, Precision::Real);
    } else if constexpr (std::is_arithmetic_v<T>) {
      json[name].get_to(value);
    } else {
      json[name].get_to(value.emplace());
    }
  });
  return config;
}

// All but the values.
Json outline_json(const Trial& trial) {
  Json json;
  json["format"] = kReplayFormat;
  json["op"] = trial.op;
  json["dtype"] = to_string(trial.dtype);
  json["device"] = to_string(trial.device);
  json["shapes"] = json_of(trial.example.shapes);
  json["attrs"] = json_of(trial.example.attrs);
  json["seed"] = trial.seed;
  json["properties"] = trial.properties;
  json["config"] = config_json(trial.config);
  return json;
}

Trial outline_from(const Json& json) {
  require_format(json, "replay file", kReplayFormat);
  return {.op = json.at("op"),
          .dtype = parse_dtype(json.at("dtype").get<std::string>()),
          .device = Device::parse(json.at("device").get<std::string>()),
          .example = {shapes_from(json.at("shapes")), attrs_from(json.at("attrs"))},
          .seed = json.at("seed"),
          .properties = json.at("properties"),
          .config = config_from(json.at("config"))};
}

Json tensors_json(const std::vector<Tensor>& tensors) {
  Json array = Json::array();
  for (const Tensor& tensor : tensors) {
    const auto* const first = reinterpret_cast<const std::uint8_t*>(tensor.bytes().data());
    array.push_back(Json::array({tensor.dtype(), tensor.shape().extents(),
                                 Json::binary({first, first + tensor.bytes().size()})}));
  }
  return array;
}

std::vector<Tensor> tensors_from(const Json& array) {
  std::vector<Tensor> tensors;
  for (const Json& json : array) {
    Tensor& tensor =
        tensors.emplace_back(json[0].get<DType>(), Shape(json[1].get<std::vector<Index>>()));
    std::ranges::copy(std::as_bytes(std::span(json[2].get_binary())), tensor.bytes().begin());
  }
  return tensors;
}

// Which of the names that a trial uses are the user's own.
std::vector<std::string> own_names(const Trial& trial, const Registry& registry) {
  std::vector<std::string> names = trial.properties;
  const std::vector<std::string> known = registry.property_names();
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(known, name) == 0 || registry.property(name).is_built_in();
  });
  if (OpDefinition::of(registry.op(trial.op)).source != "") names.push_back(trial.op);
  return names;
}

// Removes and gives `stem`0, `stem`1, ..., as far as they go.
std::vector<Tensor> take_numbered(NamedTensors& tensors, const std::string& stem) {
  std::vector<Tensor> taken;
  while (auto node = tensors.extract(stem + std::to_string(taken.size())))
    taken.push_back(std::move(node.mapped()));
  return taken;
}

}  // namespace

std::string encode(const Trial& trial) {
  Json json = outline_json(trial);
  json["threads"] = trial.config.threads;
  Json& patterns = json["patterns"];
  for (const ValuePattern& each : trial.patterns)
    patterns.push_back(std::pair(each.kind, each.number));
  patterns.push_back(std::pair(trial.upstream_pattern.kind, trial.upstream_pattern.number));
  json["inputs"] = tensors_json(trial.inputs);
  json["upstream"] = tensors_json(trial.upstream);
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

Trial decode_trial(std::string_view bytes) {
  const Json json = Json::from_cbor(bytes);
  Trial trial = outline_from(json);
  trial.config.threads = json.at("threads");
  for (const Json& each : json.at("patterns")) trial.patterns.push_back({each[0], each[1]});
  trial.upstream_pattern = trial.patterns.back();
  trial.patterns.pop_back();
  trial.inputs = tensors_from(json.at("inputs"));
  trial.upstream = tensors_from(json.at("upstream"));
  return trial;
}

void write_replay(const std::string& path, const Trial& trial, const Registry& registry) {
  NamedTensors tensors;
  for (std::size_t i = 0; i < trial.inputs.size(); ++i)
    tensors[fmt::format("input{}", i)] = trial.inputs[i];
  for (std::size_t k = 0; k < trial.upstream.size(); ++k)
    tensors[fmt::format("upstream{}", k)] = trial.upstream[k];
  Json outline = outline_json(trial);
  outline["not_built_in"] = own_names(trial, registry);
  write_safetensors(path, tensors,
                    {{kMetadataKey, outline.dump(-1, ' ', false, Json::error_handler_t::replace)}});
}

void require_own_names(const Trial& trial, const Registry& registry) {
  const std::vector<std::string> loaded = own_names(trial, registry);
  for (const std::string& name : trial.not_built_in) {
    if (std::ranges::count(loaded, name) == 0)
      throw_error("its '{}' is not the built-in one; name its plug-in with --plugin", name);
  }
}

std::string replay_command(const std::string& path, const Op& op) {
  const std::string plugin = OpDefinition::of(op).source.value_or("");
  return "gradcheck replay " + shell_word(path) +
         (plugin.empty() ? "" : " --plugin " + shell_word(plugin));
}

Trial read_replay(const std::string& path) {
  TensorFileMetadata metadata;
  NamedTensors tensors = read_safetensors(path, metadata);
  try {
    if (!metadata.contains(kMetadataKey))
      throw Error("not a replay file; `check --inputs` takes plain tensors");
    const Json outline = Json::parse(metadata[kMetadataKey]);
    Trial trial = outline_from(outline);
    trial.not_built_in = outline.value("not_built_in", trial.not_built_in);
    trial.inputs = take_numbered(tensors, "input");
    trial.upstream = take_numbered(tensors, "upstream");
    if (trial.inputs.size() != trial.example.shapes.size() || !tensors.empty())
      throw Error("its tensors are not those of its case");
    return trial;
  } catch (const std::exception& error) {
    throw_error("{}: {}", path, error.what());
  }
}

}  // namespace gradcheck::detail
