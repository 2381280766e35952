// Draws the error of three difference formulas against their step, as SVG.
//
// usage: step_plot > docs/error-against-step.svg
#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

#include <fmt/format.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

using Function = double (*)(double);
using Formula = double (*)(Function, double x, double step);

constexpr int kShortest = -46;   // Powers of two.
constexpr double kLowest = -16;  // Powers of ten.

double x_of(double exponent) { return 60 + 480 * (1 - exponent / kShortest); }
double y_of(double error) { return 20 + 320 * std::clamp(std::log10(error) / kLowest, 0.0, 1.0); }

double forward(Function f, double x, double step) { return (f(x + step) - f(x)) / step; }
double central(Function f, double x, double step) {
  return (f(x + step) - f(x - step)) / (2 * step);
}
double extrapolated(Function f, double x, double step) {
  return (4 * central(f, x, step) - central(f, x, 2 * step)) / 3;
}

double in_double(double x) { return std::tanh(x); }
double in_f32(double x) { return std::tanh(static_cast<float>(x)); }

// The median over 201 normal values.
double error_of(Formula formula, Function f, double step) {
  std::vector<double> errors(201);
  for (Index i = 0; i < std::ssize(errors); ++i) {
    const double x = Random(0).normal(i);
    errors[i] = std::abs(formula(f, x, step) * std::cosh(x) * std::cosh(x) - 1);
  }
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

void text(double x, double y, std::string_view anchor, std::string_view words,
          std::string_view colour = "#333") {
  std::cout << fmt::format(R"(<text x="{:.0f}" y="{:.0f}" text-anchor="{}" fill="{}">{}</text>)", x,
                           y, anchor, colour, words)
            << '\n';
}

void level(double error, std::string_view style) {
  std::cout << fmt::format(R"(<path d="M60 {:.0f}H540" {}/>)", y_of(error), style) << '\n';
}

void curve(Formula formula, Function f, std::string_view colour, std::string_view name, int row) {
  std::string points;
  for (int exponent = kShortest; exponent <= 0; ++exponent)
    points += fmt::format("{:.0f},{:.0f} ", x_of(exponent),
                          y_of(error_of(formula, f, std::ldexp(1.0, exponent))));
  std::cout << fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)",
                           points, colour)
            << '\n';
  text(70, 270 + 17 * row, "start", name, colour);
}

}  // namespace

int main() {
  std::cout
      << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 630 390" font-family="sans-serif" font-size="13">)"
      << "\n<rect width=\"630\" height=\"390\" fill=\"white\"/>\n";
  for (int exponent = 0; exponent >= kLowest; exponent -= 4) {
    level(std::pow(10, exponent), R"(stroke="#ddd")");
    text(54, y_of(std::pow(10, exponent)) + 4, "end",
         exponent == 0 ? "1" : fmt::format("1e{}", exponent));
  }
  for (int exponent = 0; exponent >= kShortest; exponent -= 10)
    text(x_of(exponent), 358, "middle", exponent == 0 ? "1" : fmt::format("2^{}", exponent));
  text(300, 380, "middle", "Step, against the relative error of the slope of tanh");
  for (const auto& [name, budget] :
       {std::pair("bf16", 0x1p-5), std::pair("f32", 0x1p-18), std::pair("f64", 1e-9)}) {
    level(budget, R"(stroke="#666" stroke-dasharray="4 4")");
    text(546, y_of(budget) + 4, "start", fmt::format("{} budget", name));
  }
  curve(central, in_f32, "#cc79a7", "central, forward function in f32", 0);
  curve(forward, in_double, "#d55e00", "one-sided, in double", 1);
  curve(central, in_double, "#0072b2", "central, in double", 2);
  curve(extrapolated, in_double, "#009e73", "extrapolated once, in double", 3);
  std::cout << "</svg>\n";
}
