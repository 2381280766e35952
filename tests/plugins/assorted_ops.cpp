// A plug-in with one op for each verdict, and a property.
#include <stdexcept>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

GRADCHECK_PLUGIN(registry) {
  const Op tanh = catalogue("tanh");
  const BackwardKernel kernel = tanh.backward(DType::F32, Device::cpu());
  const Op bare = tanh.without_kernels();
  registry.add(bare.with_name("right").with_backward(DType::F32, Device::cpu(), kernel));
  registry.add(catalogue("relu")
                   .without_kernels()
                   .with_name("it's \"wrong\"")
                   .with_backward(DType::F32, Device::cpu(),
                                  catalogue("abs").backward(DType::F32, Device::cpu())));
  registry.add(bare.with_name("throws").with_backward(
      DType::F32, Device::cpu(),
      [](const BackwardCall&) { throw std::runtime_error("broken \xff"); }));
  registry.add(catalogue("log").with_name("no_truth").with_domain("x", Domain::range(-2, -1)));
  registry.add(GradientProperty(
      "NeverHolds", [](CheckContext&) { return PropertyResult::fail("as its name says"); }));
}
