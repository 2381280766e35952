// A plug-in with an op for each entry of the coverage table.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

BackwardKernel upstream_times(double factor) {
  return [=](const BackwardCall& call) {
    dispatch_float(call.dtype(), [&]<class T>(T) {
      for (Index i = 0; i < call.input(0).size(); ++i)
        call.gradient<T>(0)[i] = static_cast<T>(factor * call.upstream<T>(0)[i]);
    });
  };
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  const Device cpu = Device::cpu();
  const Op negation =
      Op("negation").with_input("x").with_elementwise_reference([](auto x) { return -x; });
  const BackwardKernel right = upstream_times(-1);
  const BackwardKernel wrong = upstream_times(1);
  const Op in_f32 = negation.with_backward(DType::F32, cpu, right);

  registry.add(in_f32.with_name("f32_only").with_exemption("NotInF16", "it has no f16 kernel"));
  registry.add(in_f32.with_name("wrong_in_bf16").with_backward(DType::BF16, cpu, wrong));
  registry.add(in_f32.with_name("f16_too").with_backward(DType::F16, cpu, right));
  registry.add(
      negation.with_name("gpu_only").with_backward(DType::F32, Device::cuda(), [](auto&) {}));
  registry.add(negation.with_name("no_kernels").with_complex_reference([](auto, auto) {}));
  registry.add(in_f32.with_name("constant").without_gradient("x"));
  registry.add(negation.with_name("comparison").as_not_differentiable());
  registry.add(GradientProperty("NotInF16", [](CheckContext& context) {
    return context.test_case().dtype() == DType::F16 ? PropertyResult::inconclusive("it is f16")
                                                     : PropertyResult::pass();
  }));
}
