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

  /// Adds the buffers of the outputs and the saved values.
  void add_results(Index guard_elements);
  /// Calls a kernel and waits for the device. Throws OpFailure, which names `who`, if either fails.
  void launch(std::string_view who, const std::function<void()>& kernel) const;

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
