// Fuzzing a kernel from a test, with a generator for its shapes.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

// y = x * scale[row], for x of [rows, columns].
void scale_rows_backward(const BackwardCall& call) {
  const Index columns = call.input(0).shape()[1];
  for (Index row = 0; row < call.input(1).size(); ++row) {
    double sum = 0;
    for (Index i = row * columns; i < (row + 1) * columns; ++i) {
      call.gradient<float>(0)[i] = call.upstream<float>(0)[i] * call.input<float>(1)[row];
      sum += double{call.upstream<float>(0)[i]} * call.input<float>(0)[i];
    }
    call.gradient<float>(1)[row] = static_cast<float>(sum);
  }
}

TEST_CASE("scale_rows") {
  const Op scale_rows =
      Op("scale_rows")
          .with_input("x")
          .with_input("scale")
          .with_elementwise_reference([](auto x, auto scale) { return x * scale; })
          .with_backward(DType::F32, Device::cpu(), scale_rows_backward)
          .with_fuzz_shapes([](const FuzzDraw& draw) {
            const Index rows = draw.extent("rows");
            return Example{{{rows, draw.extent("columns")}, {rows, 1}}};
          });
  CHECK_THAT(GradientFuzzer(scale_rows).with_cases(200).with_max_elements(10000),
             SurvivesFuzzing());
}
