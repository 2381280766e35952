#include <algorithm>
#include <cmath>
#include <numeric>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/oracle.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Two values of one function differ by more than rounding past this: it is above the noise of a
// forward that computes in f32.
constexpr double kSameValue = 1e-5;

Undecidable not_finite(const Problem& problem, Index output, double value) {
  return Undecidable(Reason::OutputNotFinite,
                     fmt::format("the true {} is {}", problem.name_output(output), value));
}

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
    const auto twice = outputs_at_points(2, [&](Index) { return point(); }, problem_, budget_);
    outputs_ = twice[0];
    leave_out_constant_infinities();
    require_repeated(twice[1]);
    in_double_ = Evaluator::with_outputs(point(), outputs_, problem_, budget_);
  }
  return *in_double_;
}

const DeviceArray<double>& Oracle::outputs() {
  in_double();
  return outputs_;
}

void Oracle::leave_out_constant_infinities() {
  const Executor& executor = problem_.executor;
  const pass::Found non_finite = executor.reduce(
      outputs_.size(), pass::FindNonFiniteOutputs{problem_.upstream.data(), outputs_.data()});
  if (non_finite.count == 0) return;
  const std::vector<double> here = outputs_.download();
  // A pole is gone a little way off, and an overflow where the inputs are small.
  HostPoint elsewhere;
  for (const DeviceArray<double>& moved : nearby_point(problem_, 0x1p-18, 0)) {
    const bool may_move = problem_.inputs[elsewhere.size()].differentiable;
    const double largest = may_move ? std::max(1.0, quantile(moved, 1)) : 1;
    for (double& value : elsewhere.emplace_back(moved.download())) value /= largest;
  }
  std::vector<double> there;
  try {
    there = outputs_at(elsewhere);
  } catch (const OpFailure&) {
    throw not_finite(problem_, non_finite.first, here[non_finite.first]);
  }
  std::vector<double> upstream = problem_.upstream.download();
  std::vector<Index> infinities;
  for (Index j = 0; j < std::ssize(here); ++j) {
    if (upstream[j] == 0 || std::isfinite(here[j])) continue;
    if (here[j] != there[j] || non_finite.count == problem_.weighted_outputs)
      throw not_finite(problem_, j, here[j]);
    upstream[j] = 0;
    infinities.push_back(j);
  }
  infinities_ = std::move(infinities);
  problem_.upstream = executor.upload(std::move(upstream));
  problem_.weighted_outputs -= non_finite.count;
}

void Oracle::require_repeated(const DeviceArray<double>& again) const {
  const Executor& executor = problem_.executor;
  const double* const upstream = problem_.upstream.data();
  if (executor.reduce(again.size(), pass::WeighChanges{upstream, outputs_.data(), again.data()})
          .value == 0)
    return;
  const pass::Found changed = executor.reduce(
      again.size(),
      pass::FindChanges{upstream, outputs_.data(), again.data(), root_mean_square(outputs_),
                        std::max(kSameValue, 8 * problem_.forward.unit)});
  if (changed.count > 0)
    throw Undecidable(Reason::RandomForward, problem_.name_output(changed.first));
}

Evaluator& Oracle::in_real() {
  if (in_real_) return *in_real_;
  const std::vector<double> plain = outputs().download();
  const std::vector<double> upstream = problem_.upstream.download();
  auto evaluator = Evaluator::in_real(point(), problem_, budget_);
  const std::vector<double> precise = evaluator->outputs().download();
  // Outputs that all cancel to zero keep some roundings of the inputs, or of a constant.
  double size = root_mean_square(precise);
  for (const Variable& input : problem_.inputs)
    size = std::max(size, 1e-8 * std::max(input.coordinates.typical, 1.0));
  for (Index j = 0; j < std::ssize(plain); ++j) {
    const double allowed = kSameValue * std::max(size, std::abs(plain[j]));
    if (upstream[j] == 0 || std::abs(plain[j] - precise[j]) <= allowed) continue;
    throw UnsoundReference(fmt::format(
        "the reference gives {} = {} in double, but {} in Real; call its functions through "
        "gradcheck::math (a bare abs() takes an int), and avoid formulas that cancel",
        problem_.name_output(j), plain[j], precise[j]));
  }
  in_real_ = std::move(evaluator);
  return *in_real_;
}

void Oracle::compare_with_real_if_small() {
  constexpr Index kSmall = Index{1} << 12;
  if (has_real_within(kSmall)) in_real();
}

std::unique_ptr<Evaluator> Oracle::shifted(double relative, Index draw) {
  return Evaluator::in_double(shifted_point(relative, draw), problem_, budget_);
}

Evaluator::Point Oracle::shifted_point(double relative, Index draw) const {
  Evaluator::Point moved = point();
  for (Index input = 0; input < std::ssize(moved); ++input) {
    const Variable& x = problem_.inputs[input];
    if (!x.differentiable) continue;
    const Random random = problem_.random.stream("shift").stream(draw).stream(input);
    moved[input] = problem_.executor.make(x.size());
    problem_.executor.for_each(x.size(),
                               pass::Shift{x.coordinates, random, relative, moved[input].data()});
  }
  return moved;
}

HostPoint Oracle::host_point() const {
  HostPoint point;
  for (const Variable& input : problem_.inputs) point.push_back(input.values.download());
  return point;
}

std::vector<double> Oracle::outputs_at(const HostPoint& point) const {
  Evaluator::Point uploaded;
  for (const std::vector<double>& values : point)
    uploaded.push_back(problem_.executor.upload(values));
  return Evaluator::in_double(uploaded, problem_, budget_)->outputs().download();
}

// An output that a NaN leaves as it is cannot depend on those elements, not even through terms that
// cancel.
std::optional<std::vector<double>> Oracle::outputs_with_nans(int input,
                                                             std::span<const Index> elements) {
  HostPoint point = host_point();
  for (const Index i : elements) point[input][i] = NAN;
  try {
    return outputs_at(point);
  } catch (const OpFailure&) {
    return std::nullopt;
  }
}

bool Oracle::ignores(int input) {
  std::vector<Index> all(problem_.inputs[input].size());
  std::iota(all.begin(), all.end(), 0);
  return outputs_with_nans(input, all) == outputs().download();
}

void Oracle::require_infinities_selected(int input, std::span<const Index> wrong,
                                         std::span<const Index> zeros) {
  const auto leave_them_infinite = [&](std::span<const Index> elements) {
    const std::optional<std::vector<double>> outputs = outputs_with_nans(input, elements);
    return outputs &&
           std::ranges::all_of(infinities_, [&](Index j) { return std::isinf((*outputs)[j]); });
  };
  if ((!zeros.empty() && leave_them_infinite(zeros)) ||
      std::ranges::any_of(wrong, [&](const Index& i) { return leave_them_infinite({&i, 1}); }))
    return;
  throw not_finite(problem_, infinities_.front(), outputs_.download(infinities_.front()));
}

void Oracle::release_spares() {
  if (in_double_) in_double_->release_scratch();
  problem_.executor.release_spares();
}

bool Oracle::has_real_within(Index size) const {
  if (!problem_.forward.in_real || config_.precision == Precision::Double) return false;
  return config_.precision == Precision::Real || problem_.size() <= size;
}

}  // namespace gradcheck::detail
