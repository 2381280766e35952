// A plug-in whose op and property have the names of built-in ones. Both fail.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

GRADCHECK_PLUGIN(registry) {
  registry.add(catalogue("tanh").without_kernels().with_backward(
      DType::F32, Device::cpu(), catalogue("neg").backward(DType::F32, Device::cpu())));
  registry.add(GradientProperty(
      "Linearity", [](CheckContext&) { return PropertyResult::fail("the user's own"); }));
}
