#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Lists = std::vector<Values>;

// log(det(a)) of a 2 x 2 matrix, from its lower triangle. `upper_share` of the off-diagonal
// gradient goes above the diagonal, and `lower_share` below.
Op log_det(double lower_share, double upper_share) {
  const Op op = Op("log_det")
                    .with_input("a", Domain::positive_definite())
                    .with_shape_rule([](const std::vector<Shape>&, const Attrs&) {
                      return std::vector<Shape>{{}};
                    })
                    .with_reference([](auto in, auto out) {
                      if (in[0][1] != in[0][2]) throw Error("not symmetric");
                      out[0][0] = math::log(in[0][0] * in[0][3] - in[0][2] * in[0][2]);
                    });
  return with_plain_backward(op, [=](const Lists& in, const Lists& v) {
    const Values& a = in[0];
    const double factor = v[0][0] / (a[0] * a[3] - a[2] * a[2]);
    return Lists{{factor * a[3], -2 * factor * a[2] * upper_share, -2 * factor * a[2] * lower_share,
                  factor * a[0]}};
  });
}

// The sum of (k + 1) log(p[k]), whose gradient gets `offset` added to each element.
Op log_density(double offset, const Domain& domain = Domain::simplex()) {
  const Op op = Op("log_density")
                    .with_input("p", domain)
                    .with_shape_rule([](const std::vector<Shape>&, const Attrs&) {
                      return std::vector<Shape>{{}};
                    })
                    .with_reference([](auto in, auto out) {
                      for (Index k = 0; k < in[0].size(); ++k)
                        out[0][0] += (k + 1) * math::log(in[0][k]);
                    });
  return with_plain_backward(op, [=](Lists in, const Lists& v) {
    for (Index k = 0; k < std::ssize(in[0]); ++k)
      in[0][k] = v[0][0] * ((k + 1) / in[0][k] + offset);
    return in;
  });
}

TEST_CASE("a symmetric input's gradient may lie in either triangle, or in both") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const Op& op) {
      return GradientTestCase(op, dtype, {{2, 2}})
          .with_input(0, Tensor(dtype, {2, 2}, {2, 1, 1, 2}))
          .run();
    };
    CHECK_THAT(run(log_det(0.5, 0.5)), Passes());
    CHECK_THAT(run(log_det(1, 0)), Passes());
    CHECK_THAT(run(log_det(1, 1)), Fails());
    CHECK_THAT(run(log_det(0.5, 0)), Fails());
    CHECK_THAT(GradientTestCase(log_det(0, 1), dtype, {{2, 2}})
                   .with_property(GradientProperty::ChainRule)
                   .run(),
               Passes());
  }
}

TEST_CASE("on a simplex, a gradient is free up to a constant") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const Op& op) { return GradientTestCase(op, dtype, {{3, 6}}).run(); };
    CHECK_THAT(run(log_density(0)), Passes());
    CHECK_THAT(run(log_density(-20)), Passes());
    CHECK_THAT(run(log_density(-20, Domain::positive())), Fails());
    CHECK_THAT(run(spoiled(log_density(0), 0, off_by_rms(7, 0.5))), Fails("[1, 1]"));
    CHECK_THAT(run(spoiled(log_density(0), 0, scaled_by(1.5))), Fails());
  }
}

TEST_CASE("values that break a constraint are refused") {
  CHECK_ERROR(GradientTestCase(log_det(1, 0), DType::F32, {{2, 2}})
                  .with_input(0, Tensor(DType::F32, {2, 2}, {2, 0, 1, 2}))
                  .run(),
              "expected a symmetric matrix, but [0, 1] is 0 and [1, 0] is 1");
  CHECK_ERROR(GradientTestCase(log_det(1, 0), DType::F32, {{2, 3}}).run(),
              "expected square matrices");
  CHECK_ERROR(GradientTestCase(log_density(0), DType::F32, {{2}})
                  .with_input(0, Tensor(DType::F32, {2}, {0.5, 1}))
                  .run(),
              "sums to 1.5");
}

}  // namespace
}  // namespace gradcheck::testing
