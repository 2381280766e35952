// Puts an op's name on the errors about it. Private.
#pragma once

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

/// Calls `function`, and rethrows what it throws as an Error that starts with the op's name.
template <class Function>
decltype(auto) naming_op(const Op& op, const Function& function) {
  try {
    return function();
  } catch (const std::exception& error) {
    throw_error("{}: {}", op.name(), error.what());
  }
}

}  // namespace gradcheck::detail
