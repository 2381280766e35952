#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/extremes.hpp>

namespace gradcheck::detail {
namespace {

// Relative to the element. Real has 192 bits, and its functions may lose some.
constexpr int kShortestExponent = -150;
constexpr int kLongestExponent = -20;
constexpr int kStride = 10;
constexpr double kRealRounding = 0x1p-160;
// The most inputs and outputs that Real takes a second look at.
constexpr Index kLargestCaseRetried = Index{1} << 12;

class RealSlopes {
 public:
  RealSlopes(Oracle& oracle, const HostPoint& point)
      : oracle_(oracle), upstream_(oracle.problem().upstream.download()) {
    for (const std::vector<double>& values : point)
      point_.emplace_back(values.begin(), values.end());
    outputs_ = outputs();
    for (std::size_t j = 0; j < upstream_.size(); ++j) {
      if (upstream_[j] != 0)
        rounding_ += kRealRounding * std::abs(upstream_[j] * static_cast<double>(outputs_[j]));
    }
  }

  // The slope counts once a step finds it on both sides, clear of the rounding.
  bool sides_with_kernel(int input, const WrongElement& wrong) {
    const Variable& variable = oracle_.problem().inputs[input];
    const Index element = variable.shape.position(wrong.coordinates);
    const double size = std::abs(static_cast<double>(point_[input][element]));
    const double gap = std::abs(wrong.actual - wrong.expected);
    if (!std::isfinite(gap) || !std::isfinite(size)) return false;
    const int octave = size > 0 ? std::ilogb(size) : 0;
    if (16 * rounding_ > gap * std::ldexp(1.0, octave + kLongestExponent))
      return true;  // Not even Real can tell.
    for (int exponent = kShortestExponent; exponent <= kLongestExponent; exponent += kStride) {
      const double step = std::ldexp(1.0, octave + exponent);
      if (16 * rounding_ > gap * step) continue;
      const double ahead = slope(input, element, step);
      const double behind = slope(input, element, -step);
      const auto is_near = [&](double a, double b) { return std::abs(a - b) < gap / 2; };
      if (is_near(ahead, wrong.actual) && is_near(behind, wrong.actual)) return true;
    }
    return false;
  }

 private:
  std::vector<Real> outputs() const {
    const PreciseForward& forward = oracle_.problem().forward;
    std::vector<const Real*> inputs(point_.size());
    std::ranges::transform(point_, inputs.begin(),
                           [](const auto& values) { return values.data(); });
    std::vector<Real> results(forward.result_size);
    oracle_.budget().spend(1);
    forward.in_real(inputs, results.data());
    return results;
  }

  // NaN if no output moves, since the step may have been lost inside the reference.
  double slope(int input, Index element, double step) {
    Real& x = point_[input][element];
    const Real here = std::exchange(x, x + step);
    const std::vector<Real> moved = outputs();
    x = here;
    Real change = 0;
    bool has_moved = false;
    for (std::size_t j = 0; j < upstream_.size(); ++j) {
      if (upstream_[j] == 0 || moved[j] == outputs_[j]) continue;
      change += (moved[j] - outputs_[j]) * upstream_[j];
      has_moved = true;
    }
    return has_moved ? static_cast<double>(change / step) : NAN;
  }

  Oracle& oracle_;
  std::vector<double> upstream_;
  std::vector<std::vector<Real>> point_;
  std::vector<Real> outputs_;
  double rounding_ = 0;
};

bool has_value_beyond(std::span<const double> values, double largest) {
  return std::ranges::any_of(values, [=](double value) {
    return std::isfinite(value) && value != 0 &&
           (std::abs(value) > largest || std::abs(value) < 0x1p-24);
  });
}

bool real_sides_with_kernel(Oracle& oracle, const HostPoint& point, int input,
                            const std::vector<WrongElement>& elements) {
  // A function can have features as fine as a norm's eps, which large inputs and zeros do not show.
  const auto is_doubtful = [](const std::vector<double>& values) {
    return has_value_beyond(values, 0x1p8) ||
           (!values.empty() && std::ranges::count(values, 0.0) == std::ssize(values));
  };
  if (std::ranges::none_of(point, is_doubtful)) return false;
  RealSlopes slopes(oracle, point);
  return std::ranges::all_of(elements, [&](const WrongElement& wrong) {
    // A bias lists elements that are each nearly right.
    return (wrong.budget_used <= 1 && elements.front().budget_used > 1) ||
           slopes.sides_with_kernel(input, wrong);
  });
}

}  // namespace

void require_sound_differences(Oracle& oracle, int input,
                               const std::vector<WrongElement>& elements) {
  if (elements.empty()) return;
  bool is_sound = true;
  if (oracle.has_real_within(kLargestCaseRetried)) {
    is_sound = !real_sides_with_kernel(oracle, oracle.host_point(), input, elements);
  } else {
    const Variable& x = oracle.problem().inputs[input];
    is_sound = std::ranges::any_of(elements, [&](const WrongElement& wrong) {
      const double size = std::abs(x.values.download(x.shape.position(wrong.coordinates)));
      return size < kLargestSurveyed || std::isinf(size) || x.coordinates.typical * 0x1p16 < size;
    });
  }
  if (!is_sound) throw Undecidable(Reason::ExtremeInputs);
}

}  // namespace gradcheck::detail
