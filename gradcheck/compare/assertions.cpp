#include <gradcheck/compare/assertions.hpp>
#include <gradcheck/compare/comparison_text.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace {

void require(bool holds, std::string_view kind, std::string_view expected, std::string_view actual,
             const SourceLocation& location) {
  if (!holds)
    throw AssertionFailure(location, fmt::format("expected {} {}, got {}", kind, expected, actual));
}

}  // namespace

AssertionFailure::AssertionFailure(const SourceLocation& location, const std::string& reason)
    : Error(fmt::format("{}:{}: {}", location.file, location.line, reason)),
      location_(location),
      reason_start_(fmt::formatted_size("{}:{}: ", location.file, location.line)) {}

void assert_shape(const ConstTensorView& tensor, const Shape& expected,
                  const SourceLocation& location) {
  require(tensor.shape() == expected, "shape", to_string(expected), to_string(tensor.shape()),
          location);
}

void assert_dtype(const ConstTensorView& tensor, DType expected, const SourceLocation& location) {
  require(tensor.dtype() == expected, "dtype", to_string(expected), to_string(tensor.dtype()),
          location);
}

void assert_device(const ConstTensorView& tensor, std::string_view expected,
                   const SourceLocation& location) {
  const Device& device = tensor.device();
  const bool holds = expected == "gpu"    ? !device.is_cpu()
                     : expected == "cuda" ? device.is_cuda()
                                          : device == Device::parse(expected);
  require(holds, "device", expected, to_string(device), location);
}

void assert_device(const ConstTensorView& tensor, Device expected, const SourceLocation& location) {
  require(tensor.device() == expected, "device", to_string(expected), to_string(tensor.device()),
          location);
}

void assert_close(const ConstTensorView& actual, const ConstTensorView& expected,
                  const Tolerance& tolerance, const SourceLocation& location) {
  const Comparison comparison = compare(actual, expected, tolerance);
  if (!comparison) throw AssertionFailure(location, detail::details(comparison));
}

}  // namespace gradcheck
