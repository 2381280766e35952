#include <array>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Change = std::function<void(double** jacobians)>;

// Three residuals of very different sizes, with entries that are zero.
Result check_spring(const Change& change, const Values& a = {0.3, -1.2}, const Values& b = {2}) {
  const auto function = [=](const double* const* p, double* r, double** jacobians) {
    const double x = p[0][0];
    const double y = p[0][1];
    const double k = p[1][0];
    r[0] = 1e6 * k * x * y;
    r[1] = 1e-6 * std::sin(y);
    r[2] = std::log(k) + x * x;
    if (jacobians == nullptr) return k > 0;
    std::ranges::copy(std::array{1e6 * k * y, 1e6 * k * x, 0.0, 1e-6 * std::cos(y), 2 * x, 0.0},
                      jacobians[0]);
    std::ranges::copy(std::array{1e6 * x * y, 0.0, 1 / k}, jacobians[1]);
    change(jacobians);
    return k > 0;
  };
  return jacobian_case("spring", function, 3, {{a}, {b}}).run();
}

TEST_CASE("a right Jacobian passes, also at zero and near the edge of its domain") {
  const Change none = [](double**) {};
  CHECK_THAT(check_spring(none), Passes());
  CHECK_THAT(check_spring(none, {0, 0}), Passes());
  CHECK_THAT(check_spring(none, {1, 1}, {1e-7}), Passes());
  CHECK_THAT(check_spring([](double** j) { j[0][5] = 1e-17; }), Passes());
  CHECK_ERROR(check_spring(none, {1, 1}, {-1}), "spring: the function returns false");
}

TEST_CASE("each wrong entry of a Jacobian is named, whatever the size of its row") {
  const std::array kRowSizes{1e6, 1e-6, 1.0};
  for (const int block : {0, 1}) {
    const int columns = 2 - block;
    for (int i = 0; i < 3 * columns; ++i) {
      const Result result =
          check_spring([&](double** j) { j[block][i] += 1e-4 * kRowSizes[i / columns]; });
      CHECK_THAT(result, Fails("Jacobian of block " + std::to_string(block)) &&
                             Fails("row " + std::to_string(i / columns) + ", column " +
                                   std::to_string(i % columns)));
    }
  }
  const Fault fault = only_fault(check_spring([](double** j) { j[0][0] = 5; }));
  CHECK(fault.worst.at(0).actual == 5);
  CHECK(std::abs(fault.worst.at(0).expected + 2.4e6) < 1);
  CHECK_THAT(check_spring([](double** j) { j[1][2] = NAN; }), Fails("row 2, column 0"));
}

TEST_CASE("on a manifold, only the tangent space counts") {
  Manifold circle{1, [](const double* x, const double* angle, double* moved) {
                    moved[0] = x[0] * std::cos(*angle) - x[1] * std::sin(*angle);
                    moved[1] = x[0] * std::sin(*angle) + x[1] * std::cos(*angle);
                  }};
  const auto check = [&](const Values& claim) {
    const auto height = [=](const double* const* p, double* r, double** jacobians) {
      r[0] = p[0][1];
      if (jacobians != nullptr) std::ranges::copy(claim, jacobians[0]);
      return true;
    };
    return jacobian_case("height", height, 1, {{{0.6, 0.8}, circle}}).run();
  };
  CHECK_THAT(check({0, 1}), Passes());
  CHECK_THAT(check({0 + 3 * 0.6, 1 + 3 * 0.8}), Passes());
  CHECK_THAT(check({1e-5, 1}), Fails("row 0, column 0"));

  circle.plus_jacobian = [](const double* x, double* j) { j[0] = -x[1], j[1] = x[0]; };
  CHECK_THAT(check({0, 1}), Passes());
  circle.plus_jacobian = [](const double* x, double* j) { j[0] = x[1], j[1] = -x[0]; };
  CHECK_THAT(check({0, 1}), Fails());

  circle.has_tangent_columns = true;
  CHECK_THAT(check({0.6}), Passes());
  CHECK_THAT(check({0.8}), Fails());
}

}  // namespace
}  // namespace gradcheck::testing
