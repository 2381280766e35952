// The names of release 0.2 that need GoogleTest or Ceres.
#include <ceres/autodiff_cost_function.h>

#include <gradcheck/ceres.hpp>
#include <gradcheck/gtest.hpp>

using namespace gradcheck;

TEST(Release, HasTheMatchers) {
  const GradientTestCase test_case("tanh", DType::F32, {{3}});
  EXPECT_THAT(test_case, PassesGradcheck());
  EXPECT_THAT(test_case, PassesGradcheck().or_skipped());
  EXPECT_THAT(GradientFuzzer(catalogue("neg"))
                  .with_dtypes({DType::F32})
                  .with_devices({Device::cpu()})
                  .with_cases(20),
              SurvivesFuzzing());

  const Tensor x(DType::F32, {2}, {1, 2});
  EXPECT_THAT(x, HasShape({2}));
  EXPECT_THAT(x, HasDType(DType::F32));
  EXPECT_THAT(x, IsOnDevice("cpu"));
  EXPECT_THAT(x, IsCloseTo(x, {.rtol = 0}));
}

struct Product {
  template <class T>
  bool operator()(const T* x, T* residual) const {
    *residual = x[0] * x[1];
    return true;
  }
};

TEST(Release, ChecksACostFunction) {
  const ceres::AutoDiffCostFunction<Product, 1, 2> cost(new Product);
  const ceres::EuclideanManifold<2> plane;
  EXPECT_THAT(jacobian_case(cost, {{3, 4}}), PassesGradcheck());
  EXPECT_THAT(jacobian_case(cost, {{3, 4}}, {&plane}), PassesGradcheck());
}
