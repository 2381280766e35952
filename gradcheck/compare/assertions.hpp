// Assertions on tensors, for any test framework. Each takes a Tensor, or a view on any device.
#pragma once

#include <string>
#include <string_view>

#include <gradcheck/compare/comparison.hpp>

namespace gradcheck {

/// Stands in for std::source_location, which not every compiler of CUDA has.
struct SourceLocation {
  static SourceLocation of_caller(const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

/// what() is "file:line: " and the reason.
class AssertionFailure : public Error {
 public:
  AssertionFailure(const SourceLocation& location, const std::string& reason);

  const SourceLocation& location() const { return location_; }
  const char* reason() const { return what() + reason_start_; }

 private:
  SourceLocation location_;
  std::size_t reason_start_;
};

void assert_shape(const ConstTensorView& tensor, const Shape& expected,
                  const SourceLocation& location = SourceLocation::of_caller());

void assert_dtype(const ConstTensorView& tensor, DType expected,
                  const SourceLocation& location = SourceLocation::of_caller());

/// "cpu" or "cuda:N" is one device, "cuda" is any CUDA device, and "gpu" is any but the CPU.
void assert_device(const ConstTensorView& tensor, std::string_view expected,
                   const SourceLocation& location = SourceLocation::of_caller());
void assert_device(const ConstTensorView& tensor, Device expected,
                   const SourceLocation& location = SourceLocation::of_caller());

/// Throws unless compare() passes.
void assert_close(const ConstTensorView& actual, const ConstTensorView& expected,
                  const Tolerance& tolerance = {},
                  const SourceLocation& location = SourceLocation::of_caller());

}  // namespace gradcheck
