// Right kernels that round as shipping ones do, for the fuzzing benchmark. SUMMATION in the
// environment names their way to sum.
#include <cstdlib>

#include <gradcheck/op/plugin.hpp>

#include "tests/faults/shipping.hpp"

using namespace gradcheck::testing::faults;

GRADCHECK_PLUGIN(registry) {
  const char* const wanted = std::getenv("SUMMATION");
  for (const Summation summation : summations()) {
    if (to_string(summation) != (wanted != nullptr ? wanted : "in_order")) continue;
    for (const std::string& name : shipping_op_names())
      registry.add(shipping_op(name, summation).with_name("shipping_" + name));
  }
}
