#include "tests/support/tensor_files.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("random arrays come back as they were written") {
  const Scratch scratch;
  for (int seed = 0; seed < 300; ++seed) {
    const Tensor tensor = random_tensor(Random(seed));
    write_npy(scratch.path("a"), tensor);
    CHECK(read_npy(scratch.path("a")) ==
          (tensor.dtype() == DType::BF16 ? tensor.to(DType::F32) : tensor));
  }
}

TEST_CASE("each version, order and byte order is read") {
  const Scratch scratch;
  const std::string data("\0\1\0\4\0\2\0\5\0\3\0\6", 12);
  for (const char version : {1, 2, 3}) {
    const std::string bytes =
        npy_bytes("{\"shape\":(2L, 3L),'fortran_order':True,'descr':'>i2'}\n", data, version);
    CHECK(read_npy(scratch.write("a", bytes)) == Tensor(DType::I16, {2, 3}, {1, 2, 3, 4, 5, 6}));
    for (std::size_t size = 0; size < bytes.size(); ++size)
      CHECK_ERROR(read_npy(scratch.write("cut", bytes.substr(0, size))),
                  "cut: the file is truncated");
  }
}

TEST_CASE("damage to an array is named") {
  const Scratch scratch;
  const auto read = [&](const std::string& type, const std::string& shape, char version = 1) {
    return read_npy(scratch.write(
        "a", npy_bytes("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}",
                       "1234", version)));
  };
  CHECK(read("'<f4'", "()").shape() == Shape{});
  CHECK_ERROR(read("'|O'", "(1,)"), "pickled");
  CHECK_ERROR(read("[('a', '<f4')]", "(1,)"), "records");
  CHECK_ERROR(read("'<U1'", "(1,)"), "the type '<U1'");
  CHECK_ERROR(read("'<u4'", "(1,)"), "cannot compute in u32");
  CHECK_ERROR(read("'<f2'", "(1,)"), "too long");
  CHECK_ERROR(read("'<f4'", "(-1,)"), "expected an extent at \"-1");
  CHECK_ERROR(read("'<f4'", "(4294967296, 4294967296)"), "overflows");
  CHECK_ERROR(read("'<f4'", "(99999999999999999999,)"), "overflows");
  CHECK_ERROR(read("'<f4'", "(), 'shape': ()"), "duplicate key 'shape'");
  CHECK_ERROR(read("'<f4'", "()", 4), "version 4");
  CHECK_ERROR(read("'<f4'", "()" + std::string(70'000, ' '), 2), "past the limit of 65535");
  CHECK_ERROR(read_npy(scratch.write("a", npy_bytes("{'shape': ()}", ""))), "lacks 'descr'");
  CHECK_ERROR(read_npy(scratch.write("a", "1,2,3\n")), "not a .npy file");
}

}  // namespace
}  // namespace gradcheck::testing
