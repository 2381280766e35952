#include "tests/support/tensor_files.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

std::string one_and_two() { return {"\x80\x3f\x00\x40", 4}; }

TEST_CASE("a file with metadata, padding and empty tensors is read") {
  const Scratch scratch;
  const NamedTensors tensors = read_safetensors(scratch.write(
      "a",
      safetensors_bytes(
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

TEST_CASE("names that the format cannot hold are refused, and the old file stays") {
  const Scratch scratch;
  const std::string path = scratch.write("a", "old");
  CHECK_ERROR(write_safetensors(path, {{"__metadata__", Tensor()}}), "cannot be named");
  CHECK_ERROR(write_safetensors(path, {{"\xff", Tensor()}}), "not UTF-8");
  CHECK(scratch.read("a") == "old");
}

TEST_CASE("random files come back as they were written") {
  const Scratch scratch;
  for (int seed = 0; seed < 200; ++seed) {
    const NamedTensors tensors = random_tensors(Random(seed));
    const TensorFileMetadata metadata{{random_name(Random(seed)), "\"é\""}};
    write_safetensors(scratch.path("a"), tensors, metadata);
    TensorFileMetadata read;
    CHECK(read_safetensors(scratch.path("a"), read) == tensors);
    CHECK(read == metadata);
  }
}

TEST_CASE("damage is named") {
  const Scratch scratch;
  const auto read = [&](const std::string& entry) {
    return read_safetensors(
        scratch.write("a", safetensors_bytes(R"({"x":)" + entry + "}", one_and_two())));
  };
  CHECK_ERROR(read("{"), "its header: not valid JSON");
  CHECK_ERROR(read("3"), "tensor 'x': expected an object with \"dtype\"");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[-1],"data_offsets":[0,4]})"), "whole numbers");
  CHECK_ERROR(read(R"({"dtype":"F8_E8M0","shape":[4],"data_offsets":[0,4]})"),
              "tensor 'x': gradcheck cannot compute in f8_e8m0");
  CHECK_ERROR(read(R"({"dtype":"F9","shape":[4],"data_offsets":[0,4]})"), "unknown dtype 'F9'");
  CHECK_ERROR(read(R"({"dtype":"F4","shape":[7],"data_offsets":[0,4]})"),
              "no whole number of bytes");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[2],"data_offsets":[0,4]})"), "takes 8 bytes");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[1],"data_offsets":[4,0]})"), "offsets are [4, 0]");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[1],"data_offsets":[4,8]})"), "out of range");
  CHECK_ERROR(read(R"({"dtype":"F16","shape":[1],"data_offsets":[2,4]})"),
              "a gap before tensor 'x'");
  CHECK_ERROR(read(R"({"dtype":"F16","shape":[1],"data_offsets":[0,2]})"), "too long");
  CHECK_ERROR(read(R"({"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})"),
              "overflows");
  const std::string whole = R"({"dtype":"F32","shape":[],"data_offsets":[0,4]})";
  CHECK_ERROR(read(whole + R"(,"y\n":)" + whole), "tensor 'y\\x0a' overlaps tensor 'x'");
  CHECK_ERROR(read(whole + R"(,"x":)" + whole), "duplicate name 'x'");
  CHECK_ERROR(read(std::string(100'000, '[')), "past the limit of 32 levels");
  CHECK_ERROR(read_safetensors(scratch.write("a", std::string("\0\0\0\0\1\0\0\0{}", 10))),
              "past the limit of 100000000");
  CHECK_ERROR(read_safetensors(scratch.write("a", "version https://git-lfs.github.com/spec/v1\n")),
              "git lfs pull");
  CHECK_ERROR(read_safetensors("/dev/zero"), "not a pipe or a device");
  CHECK_ERROR(read_safetensors(scratch.write("a", "1,2,3\n4,5,6\n")), "not a safetensors file");
  CHECK_ERROR(read_safetensors(scratch.path("absent")), "absent: No such file");
}

TEST_CASE("a header may start with white space") {
  const Scratch scratch;
  const Tensor tensor(DType::F32, {1}, {2});
  const std::string path = scratch.write(
      "no ending",
      safetensors_bytes(" \r\n\t"
                        R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})",
                        bytes_of(tensor)));
  CHECK(read_safetensors(path) == NamedTensors{{"a", tensor}});
  CHECK(Diff(path).compare(tensor));
}

}  // namespace
}  // namespace gradcheck::testing
