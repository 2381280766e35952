// A plug-in whose ops change from one night to the next. TONIGHT in the environment gives the
// second. With ERROR there is just one op, which is off by that much. EXAMPLE gives their length.
#include <cstdlib>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

/// 2x, whose every other gradient element is off by `error` of itself, up and down in turn.
Op doubling(const std::string& name, double error) {
  const auto backward = [=](const BackwardCall& call) {
    for (Index i = 0; i < call.input(0).size(); ++i) {
      const double factor = i % 4 == 0 ? 1 + error : i % 4 == 2 ? 1 - error : 1;
      call.gradient<float>(0)[i] = static_cast<float>(2 * factor * call.upstream<float>(0)[i]);
    }
  };
  const char* const length = std::getenv("EXAMPLE");
  return Op(name)
      .with_input("x")
      .with_elementwise_reference([](auto x) { return 2 * x; })
      .with_backward(DType::F32, Device::cpu(), backward)
      .with_example({length != nullptr ? Shape{std::stol(length)} : Shape{5, 12}});
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  if (const char* const error = std::getenv("ERROR")) {
    registry.add(doubling("tunable", std::stod(error)));
    return;
  }
  const bool is_tonight = std::getenv("TONIGHT") != nullptr;
  registry.add(doubling("steady", 0));
  registry.add(doubling("breaks", is_tonight ? 0.01 : 0));
  registry.add(doubling("mended", is_tonight ? 0 : 0.01));
  registry.add(doubling("known", 0.01));
  registry.add(doubling("drifts", is_tonight ? 1e-6 : 0));
  registry.add(doubling(is_tonight ? "added" : "removed", 0));
  registry.add(doubling("</script><b id=\"x\">&amp;]]>\x01\xff", 0.01));
}
