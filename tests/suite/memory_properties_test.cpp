// The properties that are about how kernels treat their tensors.
#include <algorithm>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Property = GradientProperty;

constexpr Index kRows = 4;
constexpr Index kColumns = 6;
constexpr Index kSize = kRows * kColumns;

Op product(const BackwardKernel& kernel) {
  return catalogue("mul").without_kernels().with_backward(DType::F32, Device::cpu(), kernel);
}

Result run(const Property& property, const Op& op) {
  return GradientTestCase(op, DType::F32, {{kRows, kColumns}, {kRows, kColumns}})
      .with_device(Device::cpu())
      .with_only_properties({property})
      .run();
}

void plain_backward(const BackwardCall& call) {
  for (Index i = 0; i < kSize; ++i) {
    const float upstream = call.upstream<float>(0)[i];
    call.gradient<float>(0)[i] = upstream * call.input<float>(1)[i];
    call.gradient<float>(1)[i] = upstream * call.input<float>(0)[i];
  }
}

Op product_then(const BackwardKernel& after) {
  return product([=](const BackwardCall& call) {
    plain_backward(call);
    after(call);
  });
}

float& writable(const ConstTensorView& view, Index i) {
  return const_cast<float*>(view.data<float>())[i];
}

TEST_CASE("BufferSafety finds a saved value that the backward kernel spoils") {
  const Op right = catalogue("rms_norm");
  const Op wrong = right.with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
    right.backward(DType::F32, Device::cpu())(call);
    writable(call.saved("rstd"), 1) = 0;
  });
  CHECK_THAT(GradientTestCase(wrong, DType::F32, {{3, 8}, {8}}).run(),
             Fails("changed the saved value rstd, from [1]"));
}

TEST_CASE("Determinism sees an infinite output that turns finite") {
  const auto check = [](float later) {
    const Op op = product(plain_backward)
                      .with_forward(DType::F32, Device::cpu(), [=](const ForwardCall& call) {
                        std::fill_n(call.output<float>(0), kSize, 1);
                        call.output<float>(0)[0] = call.is_rerun() ? later : -HUGE_VALF;
                      });
    return run(Property::Determinism, op);
  };
  CHECK_THAT(check(-HUGE_VALF), Passes());
  CHECK_THAT(check(0), Fails("value of output0"));
}

TEST_CASE("BufferSafety finds what a kernel should not have touched, or should have") {
  const auto check = [](const Op& op) { return run(Property::BufferSafety, op); };
  CHECK_THAT(check(product(plain_backward)), Passes());
  CHECK_THAT(check(product_then([](const auto& call) { writable(call.upstream(0), 7) = 0; })),
             Fails("the backward kernel changed the upstream gradient of output0, from [1, 1]"));
  CHECK_THAT(check(product_then([](const auto& call) { writable(call.input(1), 0) = 0; })),
             Fails("the backward kernel changed the input b"));
  CHECK_THAT(check(product_then([](const auto& call) { writable(call.output(0), 0) = 0; })),
             Fails("changed the output"));
  CHECK_THAT(
      check(product_then([](const BackwardCall& call) { call.gradient<float>(1)[kSize] = 0; })),
      Fails("1 element written outside the gradient of b"));
  CHECK_THAT(check(product_then([](const auto& call) { writable(call.input(0), -1) = 0; })),
             Fails("1 element written outside the input a"));
  CHECK_THAT(check(product(
                 [](const BackwardCall& call) { std::fill_n(call.gradient<float>(0), kSize, 0); })),
             Fails("gradient of b: 24 of 24 never written"));
  CHECK_THAT(
      check(product(plain_backward)
                .with_forward(DType::F32, Device::cpu(),
                              [](const ForwardCall& call) { writable(call.input(0), 3) = 0; })),
      Fails("the forward kernel changed the input a, from [0, 3]"));
}

TEST_CASE("BufferSafety holds a kernel to accumulation and to work in place") {
  const Op adds = product([](const BackwardCall& call) {
    for (Index i = 0; i < 2 * kSize; ++i)
      call.gradient<float>(i % 2)[i / 2] +=
          call.upstream<float>(0)[i / 2] * call.input<float>(1 - i % 2)[i / 2];
  });
  CHECK_THAT(run(Property::BufferSafety, adds.with_accumulation()), Passes());
  CHECK_THAT(run(Property::BufferSafety, product(plain_backward).with_accumulation()),
             Fails("gradient of a: overwritten where it should accumulate"));
  const Op adds_to_b = product([](const BackwardCall& call) {
    for (Index i = 0; i < kSize; ++i) {
      call.gradient<float>(0)[i] = call.upstream<float>(0)[i] * call.input<float>(1)[i];
      call.gradient<float>(1)[i] += call.upstream<float>(0)[i] * call.input<float>(0)[i];
    }
  });
  CHECK_THAT(run(Property::BufferSafety, adds_to_b.with_accumulation("b")), Passes());
  CHECK_THAT(run(Property::BufferSafety, adds_to_b.with_accumulation()), Fails("gradient of a"));
  CHECK_THAT(run(Property::BufferSafety, adds.with_accumulation("b")), Fails("gradient of a"));

  const auto in_place = [](InPlace where) {
    return run(Property::BufferSafety, product(plain_backward).with_in_place(where));
  };
  CHECK_THAT(in_place({0, InPlace::Over::Upstream, 0}), Passes());
  CHECK_THAT(in_place({0, InPlace::Over::Output, 0}), Passes());
  CHECK_THAT(in_place({0, InPlace::Over::Input, 0}),
             Fails("when the gradient of a shares memory with input 0"));
  CHECK_THAT(in_place({0, InPlace::Over::Output, 1}),
             IsError("names a tensor that the case does not have"));
}

TEST_CASE("LayoutInvariance tries each layout that is promised, and no other") {
  const Op strided = product([](const BackwardCall& call) {
    const auto at = [](const ConstTensorView& view, Index i) {
      return view
          .data<float>()[i / kColumns * view.strides()[0] + i % kColumns * view.strides()[1]];
    };
    for (Index i = 0; i < kSize; ++i) {
      for (const int k : {0, 1})
        call.gradient<float>(k)[i] = at(call.upstream(0), i) * at(call.input(1 - k), i);
    }
  });
  CHECK_THAT(run(Property::LayoutInvariance, strided.with_layouts(all_layouts())), Passes());
  CHECK_THAT(run(Property::LayoutInvariance, product(plain_backward)), IsSkipped("with_layouts()"));
  for (const Layout layout : {Layout::Transposed, Layout::Sliced, Layout::Broadcast})
    CHECK_THAT(run(Property::LayoutInvariance, product(plain_backward).with_layouts({layout})),
               Fails("with " + to_string(layout)));
  CHECK_THAT(
      run(Property::LayoutInvariance, product(plain_backward).with_layouts({Layout::Unaligned})),
      Passes());
  const Op rounds_down = product_then([](const BackwardCall& call) {
    if (reinterpret_cast<std::uintptr_t>(call.gradient(0).raw()) % 16 != 0)
      call.gradient<float>(0)[0] = 0;
  });
  CHECK_THAT(run(Property::LayoutInvariance, rounds_down.with_layouts({Layout::Unaligned})),
             Fails("with unaligned tensors"));
}

TEST_CASE("LayoutInvariance keeps the inputs contiguous if only upstream layouts are promised") {
  const Op strided_upstream = product([](const BackwardCall& call) {
    const auto strides = call.upstream(0).strides();
    for (Index i = 0; i < kSize; ++i) {
      const float upstream =
          call.upstream<float>(0)[i / kColumns * strides[0] + i % kColumns * strides[1]];
      call.gradient<float>(0)[i] = upstream * call.input<float>(1)[i];
      call.gradient<float>(1)[i] = upstream * call.input<float>(0)[i];
    }
  });
  CHECK_THAT(run(Property::LayoutInvariance, strided_upstream.with_upstream_layouts(all_layouts())),
             Passes());
  CHECK_THAT(run(Property::LayoutInvariance, strided_upstream.with_layouts(all_layouts())),
             Fails());
  CHECK_THAT(run(Property::LayoutInvariance,
                 product(plain_backward).with_upstream_layouts({Layout::Broadcast})),
             Fails("with stride-0 upstream gradient"));
}

TEST_CASE("LayoutInvariance finds a kernel that reads each tensor with another's strides") {
  const Op op = product([](const BackwardCall& call) {
    const auto strides = call.input(0).strides();
    for (Index i = 0; i < kSize; ++i) {
      const Index j = i / kColumns * strides[0] + i % kColumns * strides[1];
      for (const int k : {0, 1})
        call.gradient<float>(k)[i] =
            call.upstream(0).data<float>()[j] * call.input(1 - k).data<float>()[j];
    }
  });
  CHECK_THAT(run(Property::NumericalConsistency, op), Passes());
  CHECK_THAT(run(Property::LayoutInvariance, op.with_layouts({Layout::Transposed})),
             Fails("transposed"));
}

TEST_CASE("a promise is about the kernels that come before it") {
  CHECK_ERROR(Op("f").with_determinism(), "f: a promise must follow the backward kernels");
  const Op replaced = catalogue("mul").with_backward(DType::F32, Device::cpu(), plain_backward);
  CHECK(replaced.promises(DType::F32, Device::cpu()).layouts.empty());
  CHECK(replaced.promises(DType::F64, Device::cpu()).layouts == all_layouts());
}

TEST_CASE("Determinism") {
  const auto varying_by = [](float part) {
    return product_then([part, runs = std::make_shared<int>()](const BackwardCall& call) {
      if (++*runs % 3 == 0) call.gradient<float>(0)[5] *= 1 + part;
    });
  };
  CHECK_THAT(run(Property::Determinism, varying_by(0).with_determinism()), Passes());
  CHECK_THAT(run(Property::Determinism, varying_by(3e-7F)), Passes("vary from run to run"));
  CHECK_THAT(run(Property::Determinism, varying_by(3e-7F).with_determinism()),
             Fails("though the kernel promises that"));
  CHECK_THAT(run(Property::Determinism, varying_by(0.5F)), Fails("[0, 5]"));
}

TEST_CASE("PartialGradients") {
  CHECK_THAT(run(Property::PartialGradients, product(plain_backward)), Passes());
  CHECK_THAT(run(Property::PartialGradients, catalogue("mul")), Passes());
  const Op leaves_early = product([](const BackwardCall& call) {
    if (call.wants_gradient(0)) plain_backward(call);
  });
  CHECK_THAT(run(Property::NumericalConsistency, leaves_early), Passes());
  CHECK_THAT(run(Property::PartialGradients, leaves_early),
             Fails("gradient of b: with only b wanted"));
}

TEST_CASE("an exemption skips a property, but never a default one") {
  const Op op = product([](const BackwardCall&) {});
  CHECK_THAT(run(Property::Linearity, op.with_exemption("Linearity", "it clips")),
             IsSkipped("exempt: it clips"));
  CHECK_THAT(run(Property::BufferSafety, op.with_exemption("BufferSafety", "no time")),
             IsError("no op can be exempt from a default property"));
}

}  // namespace
}  // namespace gradcheck::testing
