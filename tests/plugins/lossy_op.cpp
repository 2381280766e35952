// A plug-in whose op declares a known loss, with a reason that is markup.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

GRADCHECK_PLUGIN(registry) {
  registry.add(
      catalogue("tanh").with_name("lossy").with_known_loss(DType::F32, 8, "a <fast> tanh"));
}
