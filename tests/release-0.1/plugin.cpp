// A plug-in of release 0.1: x^2, with a right kernel and with one that gives NaN at 0.
#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

Op square(const std::string& name, bool divides) {
  return Op(name)
      .with_input("x")
      .with_attr("scale", 1.0)
      .with_reference([](auto in, auto out, const Attrs& attrs) {
        for (Index i = 0; i < in[0].size(); ++i)
          out[0][i] = attrs.number("scale") * in[0][i] * in[0][i];
      })
      .with_backward(DType::F32, Device::cpu(),
                     [=](const BackwardCall& call) {
                       for (Index i = 0; i < call.input(0).size(); ++i) {
                         const double x = call.input<float>(0)[i];
                         call.gradient<float>(0)[i] = static_cast<float>(
                             2 * call.attrs().number("scale") * call.upstream<float>(0)[i] *
                             (divides ? x * x / x : x));
                       }
                     })
      .with_example({{4}});
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(square("pinned_right", false));
  registry.add(square("pinned_wrong", true));
  registry.add(GradientProperty("Pinned", [](CheckContext&) { return PropertyResult::pass(); }));
}
