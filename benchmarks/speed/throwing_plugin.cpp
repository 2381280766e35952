// Ops whose kernels throw, for the speed benchmark. THROWING_OPS in the environment is their
// number.
#include <cstdlib>
#include <stdexcept>
#include <string>

#include <gradcheck/core/math.hpp>
#include <gradcheck/op/plugin.hpp>

using namespace gradcheck;

GRADCHECK_PLUGIN(registry) {
  const char* const wanted = std::getenv("THROWING_OPS");
  const int count = wanted != nullptr ? std::stoi(wanted) : 1;
  const Op op = Op("throwing")
                    .with_elementwise_reference([](auto x) { return math::sin(x); })
                    .with_example({{3}})
                    .with_backward(DType::F32, Device::cpu(), [](const BackwardCall&) {
                      throw std::runtime_error("no kernel");
                    });
  for (int k = 0; k < count; ++k) registry.add(op.with_name("throwing" + std::to_string(k)));
}
