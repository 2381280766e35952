#include <algorithm>
#include <cmath>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/oracle.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Two values of one function differ by more than rounding past this: it is above the noise of a
// forward that computes in f32.
constexpr double kSameValue = 1e-5;

}  // namespace

Oracle::Oracle(Problem problem, const GradientCheckConfig& config, EvaluationBudget& budget)
    : problem_(std::move(problem)), config_(config), budget_(budget) {}

Evaluator::Point Oracle::point() const {
  Evaluator::Point point;
  for (const Variable& input : problem_.inputs) point.push_back(input.values);
  return point;
}

Evaluator& Oracle::in_double() {
  if (!in_double_) {
    auto evaluator = Evaluator::around<double>(point(), problem_, budget_, config_.threads);
    outputs_ = evaluator->outputs();
    require_finite_and_repeatable(*evaluator);
    in_double_ = std::move(evaluator);
  }
  return *in_double_;
}

const std::vector<double>& Oracle::outputs() {
  in_double();
  return outputs_;
}

void Oracle::require_finite_and_repeatable(Evaluator& evaluator) const {
  const std::vector<double>& upstream = problem_.upstream;
  for (Index j = 0; j < std::ssize(upstream); ++j) {
    if (upstream[j] != 0 && !std::isfinite(outputs_[j])) {
      throw Undecidable(fmt::format(
          "the true {} is {}, so there is no gradient to compare with; give the inputs a domain "
          "where it is finite, or a zero upstream gradient there",
          problem_.name_output(j), outputs_[j]));
    }
  }
  const double size = root_mean_square(outputs_);
  const auto require_unchanged = [&](Index, std::span<const double> change) {
    for (Index j = 0; j < std::ssize(change); ++j) {
      const double scale = std::abs(upstream[j]) * std::max(size, std::abs(outputs_[j]));
      if (change[j] == 0 || std::abs(change[j]) <= kSameValue * scale) continue;
      throw Undecidable(
          fmt::format("the forward function gave two values of {} for one input; fix its seed",
                      problem_.name_output(j)));
    }
  };
  evaluator.run(0, 1, [](Index, std::vector<Move>&) {}, require_unchanged);
}

Evaluator& Oracle::in_real() {
  if (in_real_) return *in_real_;
  const std::vector<double>& plain = outputs();
  auto evaluator = Evaluator::around<Real>(point(), problem_, budget_, config_.threads);
  const std::vector<double> precise = evaluator->outputs();
  // Outputs that all cancel to zero keep some roundings of the inputs, or of a constant.
  double size = root_mean_square(precise);
  for (const Variable& input : problem_.inputs)
    size = std::max(size, 1e-8 * std::max(input.typical, 1.0));
  for (Index j = 0; j < std::ssize(plain); ++j) {
    const double allowed = kSameValue * std::max(size, std::abs(plain[j]));
    if (problem_.upstream[j] == 0 || std::abs(plain[j] - precise[j]) <= allowed) continue;
    throw OpFailure(fmt::format(
        "the reference gives {} = {} in double, but {} in Real; call its functions through "
        "gradcheck::math (a bare abs() takes an int), and avoid formulas that cancel",
        problem_.name_output(j), plain[j], precise[j]));
  }
  in_real_ = std::move(evaluator);
  return *in_real_;
}

std::unique_ptr<Evaluator> Oracle::shifted(double relative, Index draw) {
  Evaluator::Point moved = point();
  for (Index input = 0; input < std::ssize(moved); ++input) {
    const Variable& variable = problem_.inputs[input];
    if (!variable.differentiable) continue;
    const Random random = problem_.random.stream("shift").stream(draw).stream(input);
    for (Index i = 0; i < variable.size(); ++i) {
      if (!std::isfinite(variable.values[i])) continue;
      // A quarter of the room leaves enough for the steps that are then taken from here.
      const double room = std::min(variable.room(i, 1), variable.room(i, -1)) / 4;
      // Unequal sizes, or two close values would move as one, which a norm does not notice.
      const double size = (0.5 + random.uniform(i)) * relative * std::abs(variable.values[i]);
      moved[input][i] += random.sign(i) * std::min(size, room);
    }
  }
  return Evaluator::around<double>(std::move(moved), problem_, budget_, config_.threads);
}

bool Oracle::has_real_within(Index size) const {
  if (!problem_.forward.in_real || config_.precision == Precision::Double) return false;
  return config_.precision == Precision::Real || problem_.size() <= size;
}

}  // namespace gradcheck::detail
