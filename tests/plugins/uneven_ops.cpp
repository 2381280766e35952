// A plug-in with an op for each entry of the coverage table.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

GRADCHECK_PLUGIN(registry) {
  const Device cpu = Device::cpu();
  const Op tanh =
      Op("tanh").with_input("x").with_elementwise_reference([](auto x) { return math::tanh(x); });
  const BackwardKernel right = catalogue("tanh").backward(DType::F32, cpu);
  const BackwardKernel wrong = catalogue("relu").backward(DType::BF16, cpu);
  const Op in_f32 = tanh.with_backward(DType::F32, cpu, right);

  registry.add(in_f32.with_name("f32_only").with_exemption("NotInF16", "it has no f16 kernel"));
  registry.add(in_f32.with_name("wrong_in_bf16").with_backward(DType::BF16, cpu, wrong));
  registry.add(in_f32.with_name("f16_too").with_backward(DType::F16, cpu, right));
  registry.add(tanh.with_name("gpu_only").with_backward(DType::F32, Device::cuda(), [](auto&) {}));
  registry.add(tanh.with_name("no_kernels").with_complex_reference([](auto, auto) {}));
  registry.add(in_f32.with_name("constant").without_gradient("x"));
  registry.add(tanh.with_name("comparison").as_not_differentiable());
  registry.add(GradientProperty("NotInF16", [](CheckContext& context) {
    return context.test_case().dtype() == DType::F16 ? PropertyResult::inconclusive("it is f16")
                                                     : PropertyResult::pass();
  }));
}
