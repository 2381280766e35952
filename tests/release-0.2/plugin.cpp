// A plug-in of release 0.2: x^2, with a right kernel and with one that is wrong above 1.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

Op square(const std::string& name, double factor_above_one) {
  const auto backward = [=](const BackwardCall& call) {
    dispatch_any_float(call.dtype(), [&]<class T>(T) {
      for (Index i = 0; i < call.input(0).size(); ++i) {
        const double x = call.input<T>(0)[i];
        call.gradient<T>(0)[i] = T(2 * x * call.upstream<T>(0)[i] * (x > 1 ? factor_above_one : 1));
      }
    });
  };
  return Op(name)
      .with_input("x")
      .with_elementwise_reference([](auto x) { return x * x; })
      .with_backward({DType::F32, DType::F8E4M3}, Device::cpu(), backward)
      .with_known_loss(DType::F32, 2, "pinned")
      .with_example({{40}});
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(square("pinned_right", 1));
  registry.add(square("pinned_wrong", -1));
  registry.add(catalogue("quantized_linear").without_examples().with_example({{8, 32}, {16, 32}}));
}
