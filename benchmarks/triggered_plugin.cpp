// The ops of the fuzzing benchmark. It is built twice: with the faults, and without.
#include <gradcheck/op/plugin.hpp>

#include "tests/faults/triggered.hpp"

GRADCHECK_PLUGIN(registry) {
  for (const gradcheck::Op& op : gradcheck::testing::faults::triggered_ops(ARE_FAULTY))
    registry.add(op);
}
