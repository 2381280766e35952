// The tensors of one forward and backward pass, behind the kernels' calls. Private.
#pragma once

#include <any>
#include <map>
#include <string>
#include <vector>

#include <gradcheck/device/buffer.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

struct Frame {
  Frame(const Signature& signature, Device device);

  Buffer buffer(DType dtype, const Shape& shape) const {
    return {device, dtype, shape, guard_elements};
  }
  Buffer buffer(const Tensor& contents) const { return {device, contents, guard_elements}; }
  /// Adds the buffers of the outputs and the saved values.
  void add_results();

  /// Calls a kernel and waits for the device. What it throws names `who`: an OpFailure if the
  /// kernel threw, and a DeviceError if the device failed.
  void launch(std::string_view who, const std::function<void()>& kernel) const;
  /// A sentence for each tensor that a kernel wrote outside of.
  std::vector<std::string> stray_writes() const;

  const Signature& signature;
  Device device;
  Index guard_elements = 0;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<Buffer> saved;
  std::vector<Buffer> upstream;
  std::vector<Buffer> gradients;
  std::map<int, Tensor> handed_gradients;
  std::any workspace;
};

}  // namespace gradcheck::detail
