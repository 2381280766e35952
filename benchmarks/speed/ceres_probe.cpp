// Prints the seconds that Ceres' GradientChecker takes on tanh and on softmax, as JSON.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include <ceres/cost_function.h>
#include <ceres/gradient_checker.h>
#include <fmt/format.h>

#include <gradcheck/core/random.hpp>

namespace {

constexpr int kSize = 1024;

using Vector = Eigen::Map<Eigen::VectorXd>;
using Jacobian = Eigen::Map<Eigen::MatrixXd>;

/// Both Jacobians are symmetric, so their order in memory does not matter.
class Function final : public ceres::CostFunction {
 public:
  explicit Function(bool is_softmax) : is_softmax_(is_softmax) {
    set_num_residuals(kSize);
    mutable_parameter_block_sizes()->push_back(kSize);
  }

  bool Evaluate(const double* const* parameters, double* residuals,
                double** jacobians) const override {
    const double* const x = parameters[0];
    const double largest = *std::max_element(x, x + kSize);
    Vector y(residuals, kSize);
    for (int i = 0; i < kSize; ++i) y[i] = is_softmax_ ? std::exp(x[i] - largest) : std::tanh(x[i]);
    if (is_softmax_) y /= y.sum();
    if (jacobians == nullptr || jacobians[0] == nullptr) return true;
    Jacobian jacobian(jacobians[0], kSize, kSize);
    for (int j = 0; j < kSize; ++j) {
      jacobian.col(j) = (is_softmax_ ? -y[j] : 0) * y;
      jacobian(j, j) += is_softmax_ ? y[j] : 1 - y[j] * y[j];
    }
    return true;
  }

 private:
  bool is_softmax_;
};

// The quickest of three runs. The tolerance is one that Ceres passes these right Jacobians at.
double seconds_to_probe(bool is_softmax) {
  std::vector<double> x(kSize);
  for (int i = 0; i < kSize; ++i) x[i] = gradcheck::Random(0).normal(i);
  const double* const parameters = x.data();
  const Function function(is_softmax);
  const std::vector<const ceres::Manifold*>* const no_manifolds = nullptr;
  const ceres::GradientChecker checker(&function, no_manifolds, {});
  double least = HUGE_VAL;
  for (int repeat = 0; repeat < 3; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    if (!checker.Probe(&parameters, 1e-3, nullptr)) return NAN;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    least = std::min(least, time.count());
  }
  return least;
}

}  // namespace

int main() {
  std::cout << fmt::format(R"({{"tanh": {}, "softmax": {}}})", seconds_to_probe(false),
                           seconds_to_probe(true))
            << '\n';
}
