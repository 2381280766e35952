#include "tests/support/scratch.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size() % 256);
  length[1] = static_cast<char>(header.size() / 256);
  return length + header + data;
}

std::string one_and_two() { return {"\x80\x3f\x00\x40", 4}; }

TEST_CASE("a file with metadata, padding and empty tensors is read") {
  const Scratch scratch;
  const NamedTensors tensors = read_safetensors(scratch.write(
      "a",
      file_of(
          R"({"__metadata__":{"format":"pt"},"x":{"dtype":"BF16","shape":[2],"data_offsets":[1,5]},)"
          R"("none":{"dtype":"F32","shape":[0,3],"data_offsets":[1,1]},)"
          R"("flag":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}}   )",
          "\x01" + one_and_two())));
  CHECK(tensors == NamedTensors{{"x", Tensor(DType::BF16, {2}, {1, 2})},
                                {"none", Tensor(DType::F32, {0, 3})},
                                {"flag", Tensor(DType::Bool, {}, {1})}});
}

TEST_CASE("what is written is read back, and every truncation of it is refused") {
  const Scratch scratch;
  const NamedTensors tensors{{"a \"b\"", Tensor(DType::F16, {1, 2}, {1, -2})},
                             {"i", Tensor(DType::I64, {1}, {7})}};
  write_safetensors(scratch.path("a"), tensors);
  CHECK(read_safetensors(scratch.path("a")) == tensors);
  const std::string bytes = scratch.read("a");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CHECK_ERROR(read_safetensors(scratch.write("cut", bytes.substr(0, size))), "truncated");
  }
}

TEST_CASE("damage is named") {
  const Scratch scratch;
  const auto read = [&](const std::string& entry) {
    return read_safetensors(scratch.write("a", file_of(R"({"x":)" + entry + "}", one_and_two())));
  };
  CHECK_ERROR(read("{"), "not a JSON object");
  CHECK_ERROR(read("3"), "lacks a valid dtype, shape or data_offsets for tensor 'x'");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[-1],"data_offsets":[0,4]})"), "lacks a valid");
  CHECK_ERROR(read(R"({"dtype":"F8_E4M3","shape":[4],"data_offsets":[0,4]})"), "has dtype F8_E4M3");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[2],"data_offsets":[0,4]})"), "takes 8 bytes");
  CHECK_ERROR(read(R"({"dtype":"F16","shape":[1],"data_offsets":[2,4]})"), "leaves a gap");
  CHECK_ERROR(read(R"({"dtype":"F16","shape":[1],"data_offsets":[0,2]})"), "too long");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})"),
              "overflows");
  CHECK_ERROR(read_safetensors(scratch.write("a", "1,2,3\n4,5,6\n")), "not a safetensors file");
  CHECK_ERROR(read_safetensors(scratch.path("absent")), "absent: No such file");
}

}  // namespace
}  // namespace gradcheck::testing
