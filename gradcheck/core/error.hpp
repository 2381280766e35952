// The library's exception.
#pragma once

#include <stdexcept>

namespace gradcheck {

/// Thrown on misuse and on unreadable input. A wrong kernel gives a verdict, never an exception.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gradcheck
