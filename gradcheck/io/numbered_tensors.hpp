// Tensors that a file names by a stem and a number. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/io/safetensors.hpp>

namespace gradcheck::detail {

/// Removes and gives `stem`0, `stem`1, ..., as far as they go.
inline std::vector<Tensor> take_numbered(NamedTensors& tensors, const std::string& stem) {
  std::vector<Tensor> taken;
  while (auto node = tensors.extract(stem + std::to_string(taken.size())))
    taken.push_back(std::move(node.mapped()));
  return taken;
}

}  // namespace gradcheck::detail
