#include <gradcheck/op/operand.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("an operand converts its contents to a wider or a narrower slot") {
  const Values values{0.5, -1.25, 3, 1024};
  for (const DType held : float_dtypes()) {
    for (const DType given : float_dtypes()) {
      const auto operand = detail::Operand::laid_out(
          {Device::cpu()}, detail::Slot::of("x", {4}, held), Tensor(given, {4}, values));
      CAPTURE(held, given);
      CHECK(to_host(operand.view()).values() == values);
      CHECK(operand.buffer().stray_writes() == 0);
    }
  }
}

}  // namespace
}  // namespace gradcheck::testing
