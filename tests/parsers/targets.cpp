#include "tests/parsers/targets.hpp"

#include <gradcheck/compare/manifest_of.hpp>
#include <gradcheck/compare/stored_comparison.hpp>
#include <gradcheck/io/formats.hpp>

#include "tests/support/tensor_files.hpp"

namespace gradcheck::testing {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// Touches each byte that the parser says is the tensor's.
void read_all(const detail::StoredTensor& tensor) {
  require(detail::compare_stored(tensor, tensor, {.equal_nan = true}).passed(),
          "a tensor differs from itself");
  to_string(detail::compare_stored(tensor, tensor, {}));
  if (!tensor.dtype.dtype()) return;
  const detail::StoredTensor copy = detail::StoredTensor::owning(tensor.to_tensor());
  require(detail::compare_stored(copy, tensor, {0, 0, true}).passed(), "a copy differs");
}

void require_round_trip(const Manifest& manifest) {
  bool is_same = false;
  try {
    is_same = Manifest::from_json(manifest.to_json()) == manifest;
  } catch (const Error& error) {
    require(false, error.what());
  }
  require(is_same, "a manifest changed in its JSON");
}

void safetensors(std::string_view bytes) {
  const detail::StoredTensors tensors = detail::parse_safetensors({bytes}).tensors;
  for (const auto& named : tensors) read_all(named.second);
  require_round_trip(detail::manifest_of(tensors));
}

void npy(std::string_view bytes) { read_all(detail::parse_npy({bytes})); }

void manifest(std::string_view bytes) {
  const Manifest parsed = Manifest::from_json(bytes);
  require_round_trip(parsed);
  require(parsed.audit(parsed).empty(), "a manifest does not fit itself");
}

void shard_index(std::string_view bytes) {
  for (const auto& named : detail::parse_shard_index(bytes)) {
    const std::filesystem::path path = "/folder" / std::filesystem::path(named.second.c_str());
    require(path.lexically_normal().string().starts_with("/folder/"), "a shard is outside");
  }
}

}  // namespace

const std::vector<ParserTarget>& parser_targets() {
  static const std::vector<ParserTarget> targets{
      {"safetensors",
       safetensors,
       {safetensors_bytes(
            R"({"__metadata__":{"a":"b"},"x":{"dtype":"BF16","shape":[2,2],"data_offsets":[0,8]},)"
            R"("é":{"dtype":"F8_E4M3","shape":[],"data_offsets":[8,9]}})",
            "012345678"),
        safetensors_bytes(R"({"x":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}} )", "0")}},
      {"npy",
       npy,
       {npy_bytes("{'descr': '>f2', 'fortran_order': True, 'shape': (2, 1, 3), }\n",
                  "0123456789ab"),
        npy_bytes("{'descr': '<c8', 'fortran_order': False, 'shape': (), }\n", "01234567", 3)}},
      {"manifest",
       manifest,
       {R"({"format": 1, "allow_extra": ["*.a"], "tensors": {"w": {"shape": [2, 3], "dtype": "f32"}}})"}},
      {"shard_index",
       shard_index,
       {R"({"metadata": {}, "weight_map": {"a": "1.st", "b": "x/../2.st"}})"}}};
  return targets;
}

}  // namespace gradcheck::testing
