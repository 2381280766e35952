// A plug-in that gives two ops one name.
#include <gradcheck/gradcheck.hpp>

GRADCHECK_PLUGIN(registry) {
  registry.add(gradcheck::Op("fresh"));
  registry.add(gradcheck::Op("fresh"));
}
