// The tensors of one forward and backward pass, behind the kernels' calls. Private.
#pragma once

#include <any>
#include <map>
#include <optional>
#include <vector>

#include <gradcheck/device/buffer.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

struct Frame {
  Frame(const Signature& signature, Device device) : signature(signature), device(device) {}

  const Signature& signature;
  Device device;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<Buffer> saved;
  std::vector<Buffer> upstream;
  std::vector<Buffer> gradients;
  std::map<int, Tensor> handed_gradients;
  std::any workspace;
};

}  // namespace gradcheck::detail
