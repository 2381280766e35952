// A plug-in that takes a name of the catalogue.
#include <gradcheck/gradcheck.hpp>

GRADCHECK_PLUGIN(registry) {
  registry.add(gradcheck::Op("fresh"));
  registry.add(gradcheck::Op("tanh"));
}
