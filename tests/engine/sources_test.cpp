// The f64 backward and the narrow forward kernel as sources of truth, and rounded stored values.
#include <algorithm>

#include "tests/faults/attention.hpp"
#include "tests/faults/variants.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

// `narrow` in every dtype but f64, where it is `wide`.
Op with_f64_backward_of(const Op& narrow, const Op& wide) {
  return narrow.with_backward(DType::F64, Device::cpu(), wide.backward(DType::F64, Device::cpu()));
}

Result run_long(const Op& op, DType dtype) {
  return GradientTestCase(op, dtype, {{2, 30'000}}).with_device(Device::cpu()).run();
}

TEST_CASE("a certified f64 backward judges every element, in few evaluations") {
  const Op right = catalogue("softmax");
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    const Result result = run_long(right, dtype);
    CHECK_THAT(result, Passes("compared with the f64 backward"));
    CHECK(result.evaluations <= Index{3} * 48);  // A dense upstream gradient, and two sparse ones.
    const auto run = [&](const Spoil& spoil) {
      return run_long(with_f64_backward_of(spoiled(right, 0, spoil), right), dtype);
    };
    const Fault fault = only_fault(run([&](Values& gradient) {
      for (const Index position : {5, 777, 59'999})
        off_by_rms(position, 2 * result.resolution.value_or(0))(gradient);
    }));
    CHECK(fault.description == "3 of 60000 elements over budget");
    CHECK_THAT(run(scaled_by(dtype == DType::BF16 ? 1.01 : 1.001)),
               Fails("gradient of x: scaled by 1.0"));
  }
}

TEST_CASE("near misses that are too many to measure do not hide their bias") {
  const Op right = catalogue("cross_entropy")
                       .with_domain("logits", Domain::normal(0, 2))
                       .with_domain("labels", Domain::indices(0, -1));
  const auto run = [](const Op& op) {
    return GradientTestCase(op, DType::BF16, {{64, 4000}, {64}}).with_device(Device::cpu()).run();
  };
  CHECK_THAT(run(right), Passes());
  const auto scaled = [&](double factor) {
    return run(with_f64_backward_of(spoiled(right, 0, scaled_by(factor)), right));
  };
  CHECK_THAT(scaled(1.1), Fails("scaled by 1.1"));
  CHECK_THAT(scaled(1.02), Fails("times the truth on average"));
}

TEST_CASE("an f64 backward that is wrong is not used") {
  const Op right = catalogue("softmax");
  for (const Spoil& spoil :
       {scaled_by(1.01), off_by_rms(777, 0.01), Spoil([](Values& g) { g[3] = NAN; })}) {
    const Op wrong = spoiled(right, 0, spoil);
    CHECK_THAT(run_long(wrong, DType::F32), Fails());
    CHECK_THAT(run_long(with_f64_backward_of(right, wrong), DType::F32),
               Passes() && !Passes("f64 backward"));
  }
  const Op throwing = right.with_backward(DType::F64, Device::cpu(),
                                          [](const BackwardCall&) { throw Error("no f64"); });
  CHECK_THAT(run_long(throwing, DType::F32), Passes());
}

TEST_CASE("with no reference, the kernel's own forward is differenced") {
  for (const char* name :
       {"gelu", "relu", "softmax", "layer_norm", "matmul", "sum", "cross_entropy", "max"}) {
    const Example example = std::ranges::max(catalogue(name).examples(), {},
                                             [](const Example& e) { return e.shapes[0].size(); });
    for (const auto& [dtype, factor] :
         {std::pair(DType::F32, 1.01), std::pair(DType::F16, 1.1), std::pair(DType::BF16, 1.25)}) {
      const Op bare = faults::without_reference(faults::only_in(catalogue(name), dtype));
      const auto run = [&](const Op& op) {
        return GradientTestCase(op, op.dtypes().front(), example.shapes)
            .with_attrs(example.attrs)
            .run();
      };
      const Result right = run(bare);
      CAPTURE(right);
      CHECK(right.verdict < Verdict::Fail);
      if (dtype == DType::F32) CHECK_THAT(right, Passes("its own forward kernel was differenced"));
      CHECK_THAT(run(spoiled(bare, 0, scaled_by(factor))), Fails());
    }
  }
}

TEST_CASE("with no reference, a scale error shows between the kinks of a sort") {
  const Op bare = faults::without_reference(faults::only_in(catalogue("sort"), DType::BF16));
  CHECK(GradientTestCase(bare, DType::BF16, {{7, 29}}).run().verdict < Verdict::Fail);
  CHECK_THAT(GradientTestCase(spoiled(bare, 0, scaled_by(1.25)), DType::BF16, {{7, 29}}).run(),
             Fails());
}

TEST_CASE("with no reference, overlapping windows with near ties raise no alarm") {
  const Op bare = faults::without_reference(faults::only_in(catalogue("max_pool2d"), DType::F32));
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const Result result = GradientTestCase(bare, DType::F32, {{1, 2, 7, 7}})
                              .with_attr("kernel_size", "3")
                              .with_attr("stride", "1")
                              .with_seed(seed)
                              .run();
    CAPTURE(result);
    CHECK(result.verdict < Verdict::Fail);
  }
}

// Its backward kernel computes exp(x - y) from the rounded output.
Op logsumexp() {
  return Op("logsumexp")
      .with_input("x", Domain::normal(0, 10))
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
        return std::vector{in[0].without_axis(-1)};
      })
      .with_reference([](auto in, auto out) {
        const Index width = in[0].shape()[-1];
        for (Index i = 0; i < in[0].size(); ++i) out[0][i / width] += math::exp(in[0][i]);
        for (auto& sum : out[0]) sum = math::log(sum);
      })
      .with_backward({DType::F16, DType::BF16}, Device::cpu(), [](const BackwardCall& call) {
        dispatch_float(call.dtype(), [&]<class T>(T) {
          const Index width = call.input(0).shape()[-1];
          for (Index i = 0; i < call.input(0).size(); ++i) {
            call.gradient<T>(0)[i] =
                call.upstream<T>(0)[i / width] *
                std::exp(static_cast<double>(call.input<T>(0)[i]) - call.output<T>(0)[i / width]);
          }
        });
      });
}

TEST_CASE("the rounding of an output that the kernel reads is taken out, and hides no fault") {
  int corrected = 0;
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      const auto run = [&](const Op& op) {
        return GradientTestCase(op, dtype, {{seed % 2 == 0 ? 1 : 8, 64}}).with_seed(seed).run();
      };
      const Result right = run(logsumexp());
      CHECK_THAT(right, Passes());
      corrected += Passes("was taken out").match(right) ? 1 : 0;
      CHECK_THAT(run(spoiled(logsumexp(), 0, scaled_by(dtype == DType::BF16 ? 1.15 : 1.02))),
                 Fails());
    }
  }
  CHECK(corrected >= 8);
}

TEST_CASE("the rounding of an f32 value that the kernel reads is allowed for, and hides no fault") {
  // One key takes nearly all the weight, so two dot products of 64 terms cancel.
  const auto queries = [](double z, Index, Index column) { return column == 0 ? 8 : z; };
  const auto keys = [](double z, Index row, Index column) { return row + column == 0 ? 12 : z; };
  const Op right = faults::only_in(faults::flash_attention(), DType::F32)
                       .with_domain("q", matrix_of(queries))
                       .with_domain("k", matrix_of(keys));
  const auto run = [](const Op& op) {
    return GradientTestCase(op, DType::F32, std::vector<Shape>(3, {32, 64}))
        .with_config({.groups = 16, .precision = Precision::Double})
        .run();
  };
  CHECK_THAT(run(right), Passes("was allowed for"));
  CHECK_THAT(run(spoiled(right, 2, scaled_by(1.001))), Fails());
  CHECK_FALSE(run(spoiled(right, 0, scaled_by(1.5))).passed());
}

TEST_CASE("a row of zeros is held to its own size, however small") {
  const Domain one_large_row =
      matrix_of([](double z, Index row, Index) { return row == 3 ? 1000 * z : z; });
  const Op right = catalogue("layer_norm").with_domain("x", one_large_row);
  const Op wrong = spoiled(right, 0, [](Values& gradient) { std::fill_n(&gradient[192], 64, 0); });
  for (const Index groups : {4, 64}) {
    const auto run = [&](const Op& op) {
      return GradientTestCase(op, DType::BF16, {{16, 64}, {64}, {64}})
          .with_config({.groups = groups})
          .run();
    };
    CHECK_THAT(run(right), Passes());
    CHECK_THAT(run(wrong), Fails("a whole row, column or tail is zero"));
    CHECK_THAT(run(with_f64_backward_of(wrong, right)), Fails("[3, "));
  }
}

}  // namespace
}  // namespace gradcheck::testing
