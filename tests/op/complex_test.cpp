#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

template <class Kernel>
BackwardKernel in_either_width(Kernel kernel) {
  return [=](const BackwardCall& call) {
    if (call.dtype() == DType::C64) return kernel(call, std::complex<float>());
    kernel(call, std::complex<double>());
  };
}

// a * exp(b), with or without the conjugates.
Op product(bool conjugates) {
  return Op("f")
      .with_input("a")
      .with_input("b")
      .with_complex_reference([](auto in, auto out) {
        for (Index i = 0; i < out[0].size(); ++i) out[0][i] = in[0][i] * math::exp(in[1][i]);
      })
      .with_backward(
          complex_dtypes(), Device::cpu(),
          in_either_width([=]<class T>(const BackwardCall& call, T) {
            const auto adjoint = [&](T slope) { return conjugates ? std::conj(slope) : slope; };
            for (Index i = 0; i < call.output(0).size(); ++i) {
              call.gradient<T>(0)[i] =
                  call.upstream<T>(0)[i] * adjoint(std::exp(call.input<T>(1)[i]));
              call.gradient<T>(1)[i] = call.upstream<T>(0)[i] * adjoint(call.output<T>(0)[i]);
            }
          }));
}

GradientTestCase with_every_property(GradientTestCase test_case) {
  for (const std::string& name : Registry::builtin().property_names())
    test_case = test_case.with_property(Registry::builtin().property(name));
  return test_case;
}

TEST_CASE("a complex gradient is the conjugate of the slope") {
  for (const DType dtype : complex_dtypes()) {
    const auto run = [&](const Op& op) {
      return with_every_property(GradientTestCase(op, dtype, {{3, 5}, {3, 5}})).run();
    };
    CHECK_THAT(run(product(true)), Passes(to_string(dtype) + " cpu 3x5,3x5"));
    CHECK_THAT(run(product(false)), Fails());
  }
  CHECK_THAT(GradientTestCase(product(true), DType::C128, {{4}, {4}})
                 .with_config(GradientCheckConfig::strict())
                 .run(),
             Passes());
}

TEST_CASE("a complex element's last coordinate is its part") {
  const Tensor one(DType::F32, {1}, {1});
  const Tensor i = Tensor::from_parts(Tensor(DType::F32, {1, 2}, {0, 1}));
  const GradientTestCase test_case = GradientTestCase(product(false), DType::C64, {{1}, {1}})
                                         .with_inputs({i, Tensor(DType::F32, {1})})
                                         .with_upstream(one);
  const WrongElement wrong = only_fault(test_case.run()).worst.at(0);
  CHECK(wrong.coordinates == std::vector<Index>{0, 1});
  CHECK(wrong.actual == 1);
  CHECK(std::abs(wrong.expected + 1) < 1e-6);
  CHECK_THAT(to_string(test_case),
             Mentions("Tensor::from_parts(Tensor(DType::F32, {1, 2}, {0, 1}))"));
}

TEST_CASE("a real output of a function that is not holomorphic") {
  const auto magnitude = [](double factor) {
    return Op("abs")
        .with_input("z")
        .with_output("y")
        .with_real_tensor("y")
        .with_complex_reference([](auto in, auto out) {
          for (Index i = 0; i < out[0].size(); ++i) out[0][i] = math::abs(in[0][i]);
        })
        .with_backward(complex_dtypes(), Device::cpu(),
                       in_either_width([=]<class T>(const BackwardCall& call, T) {
                         using Part = typename T::value_type;
                         for (Index i = 0; i < call.output(0).size(); ++i)
                           call.gradient<T>(0)[i] = static_cast<Part>(factor) *
                                                    call.upstream<Part>(0)[i] /
                                                    call.output<Part>(0)[i] * call.input<T>(0)[i];
                       }));
  };
  for (const DType dtype : complex_dtypes()) {
    CHECK_THAT(GradientTestCase(magnitude(1), dtype, {{50}}).run(), Passes());
    CHECK_THAT(GradientTestCase(magnitude(0.5), dtype, {{50}}).run(), Fails("scaled by 0.5"));
  }
}

TEST_CASE("complex tensors convert, and go through files") {
  const Tensor parts(DType::F32, {2, 2}, {1, 2, 3, 4});
  const Tensor tensor = Tensor::from_parts(parts);
  CHECK(tensor.data<std::complex<float>>()[1] == std::complex<float>(3, 4));
  CHECK(tensor.to(DType::C128).to(DType::C64).parts() == parts);
  CHECK(parse_dtype("complex64") == DType::C64);
  CHECK_ERROR(tensor.to(DType::F32), "f32 cannot hold complex values");
  CHECK_ERROR(Tensor::from_parts(Tensor(DType::F32, {3})), "of shape [..., 2]");

  const Scratch scratch;
  write_safetensors(scratch.path("in"), {{"a", tensor}, {"b", tensor}});
  CHECK_THAT(GradientTestCase::from_file(product(true), scratch.path("in")).run(), Passes("c64"));
  CHECK_ERROR((write_safetensors(scratch.path("in"), {{"a", tensor.to(DType::C128)}}), 0),
              "cannot hold the c128 tensor 'a'");
}

}  // namespace
}  // namespace gradcheck::testing
