// Tensors to write, and files made by hand.
#pragma once

#include <string>

#include <gradcheck/core/random.hpp>
#include <gradcheck/core/tensor.hpp>

namespace gradcheck::testing {

/// Of any dtype and any bits, with up to four axes. It may be a scalar, or empty.
Tensor random_tensor(Random random);
/// With quotes, control characters and letters beyond ASCII.
std::string random_name(Random random);
/// Such as safetensors can hold.
NamedTensors random_tensors(Random random);

std::string safetensors_bytes(const std::string& header, const std::string& data);
std::string npy_bytes(const std::string& header, const std::string& data, char version = 1);
std::string bytes_of(const Tensor& tensor);

}  // namespace gradcheck::testing
