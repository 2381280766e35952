#include "tests/support/tensor_files.hpp"

#include <array>

namespace gradcheck::testing {
namespace {

std::string little_endian(std::size_t number, std::size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

}  // namespace

Tensor random_tensor(Random random) {
  std::vector<Index> extents(random.below(5, 0));
  for (Index axis = 0; axis < std::ssize(extents); ++axis)
    extents[axis] = random.below(6, 2 + axis);
  Tensor tensor(static_cast<DType>(random.below(static_cast<int>(DType::C64) + 1, 1)),
                Shape(extents));
  Index counter = 10;
  for (std::byte& byte : tensor.bytes())
    byte = static_cast<std::byte>(random.below(tensor.dtype() == DType::Bool ? 2 : 256, counter++));
  return tensor;
}

std::string random_name(Random random) {
  constexpr std::array kPieces{"w", ".0", "\"", "\\", "\n", "é", "層", "😀", " ", "*"};
  std::string name;
  for (Index i = random.below(6, 0); i > 0; --i)
    name += kPieces.at(random.below(kPieces.size(), i));
  return name;
}

NamedTensors random_tensors(Random random) {
  NamedTensors tensors;
  for (Index i = random.below(6, 0); i > 0; --i) {
    const Tensor tensor = random_tensor(random.stream(i));
    if (tensor.dtype() != DType::C128) tensors[random_name(random.stream(-i))] = tensor;
  }
  return tensors;
}

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return little_endian(header.size(), 8) + header + data;
}

std::string npy_bytes(const std::string& header, const std::string& data, char version) {
  return std::string("\x93NUMPY") + version + '\0' +
         little_endian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string bytes_of(const Tensor& tensor) {
  const auto* const first = reinterpret_cast<const char*>(tensor.bytes().data());
  return {first, first + tensor.bytes().size()};
}

}  // namespace gradcheck::testing
