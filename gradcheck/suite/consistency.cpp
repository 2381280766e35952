#include <algorithm>
#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/gradient_check.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/consistency.hpp>

namespace gradcheck::detail {
namespace {

// What one input may spend when the config sets no limit, besides what its groups need.
constexpr Index kEvaluationsPerInput = 1500;

double unit_of(std::optional<Arithmetic> arithmetic) {
  constexpr std::array kUnits{0x1p-24, 0x1p-11, 0x1p-11, 0x1p-8};  // In the order of Arithmetic.
  return arithmetic ? kUnits.at(static_cast<std::size_t>(*arithmetic)) : 0;
}

bool has_elements_to_check(const InputSlot& input) {
  return input.differentiable && input.shape.size() > 0;
}

void merge(PropertyResult& result, const std::string& input, Judgement judgement) {
  result.verdict = std::max(result.verdict, judgement.verdict);
  if (judgement.resolution) {
    result.resolution = std::max(result.resolution.value_or(0), *judgement.resolution);
  }
  if (judgement.fault) result.faults.push_back(std::move(*judgement.fault));
  if (!judgement.message.empty()) {
    result.message += fmt::format("{}gradient of {}: {}", result.message.empty() ? "" : "\n", input,
                                  judgement.message);
  }
}

template <class T>
Evaluation<T> then(const Evaluation<T>& first, const Evaluation<T>& second, Index offset,
                   Index size, Index scratch) {
  if (!first || !second) return {};
  return [=](std::span<const T* const> inputs, T* results) {
    first(inputs, results);
    const T* const middle = results + offset;
    std::vector<T> last(scratch);
    second({&middle, 1}, last.data());
    std::copy_n(last.begin(), size, results + offset);
  };
}

// Gives `work` one of `shares` equal parts of the evaluations that are left.
template <class Work>
auto within_share(Oracle& oracle, Index shares, const Work& work) {
  struct Restore {
    ~Restore() { budget.limit = limit; }
    EvaluationBudget& budget;
    Index limit;
  } const restore{oracle.budget(), oracle.budget().limit};
  EvaluationBudget& budget = restore.budget;
  const bool is_limited = oracle.config().max_evaluations.has_value();
  budget.limit = budget.used + (is_limited ? budget.remaining() / shares : kEvaluationsPerInput);
  return work();
}

}  // namespace

Consistency::Consistency(const Instance& instance, const std::optional<PreciseForward>& forward,
                         Device probe_device, const std::vector<Tensor>& upstream,
                         const GradientCheckConfig& config, EvaluationBudget& budget,
                         double coarsest_unit)
    : signature_(instance.signature) {
  for (const InputSlot& input : signature_.inputs) {
    models_.emplace_back(
        input.differentiable ? input.gradient_dtype : signature_.dtype,
        std::max(coarsest_unit, unit_of(OpDefinition::of(signature_.op).arithmetic)), config);
  }
  if (!forward) return;
  // Only the host has Real.
  const bool is_all_real = forward->in_real && config.precision != Precision::Double &&
                           (config.precision == Precision::Real ||
                            std::ranges::any_of(models_, &ErrorModel::needs_real));
  site_.emplace(instance, *forward, is_all_real ? Device::cpu() : probe_device, upstream, config,
                budget);
}

PropertyResult Consistency::check(const std::vector<Tensor>& gradients) {
  if (std::ranges::none_of(signature_.inputs, has_elements_to_check))
    return PropertyResult::skipped("no gradient has any elements");
  if (!site_) {
    return PropertyResult::inconclusive(
        "there is nothing precise to difference; give the op a reference, or an f64 forward "
        "kernel");
  }
  PropertyResult result =
      site_->run([&](Oracle& oracle) { return check_each_input(oracle, gradients); });
  if (!site_->remark().empty())
    result.message += (result.message.empty() ? "" : "\n") + site_->remark();
  return result;
}

PropertyResult Consistency::check_each_input(Oracle& oracle, const std::vector<Tensor>& gradients) {
  Index left = std::ranges::count_if(signature_.inputs, has_elements_to_check);
  PropertyResult result = PropertyResult::pass();
  for (int i = 0; i < std::ssize(signature_.inputs); ++i) {
    if (!has_elements_to_check(signature_.inputs[i])) continue;
    merge(result, signature_.inputs[i].name, within_share(oracle, left--, [&] {
            return check_gradient(oracle, i, gradients[i], models_[i]);
          }));
  }
  if (result.verdict != Verdict::Pass) result.resolution.reset();
  return result;
}

std::vector<std::optional<double>> Consistency::true_gradient(int input,
                                                              const std::vector<Index>& positions) {
  if (!site_ || positions.empty()) return std::vector<std::optional<double>>(positions.size());
  return site_->run([&](Oracle& oracle) {
    return within_share(oracle, 1, [&] {
      return detail::true_gradient(oracle, input, positions, models_.at(input));
    });
  });
}

Budget Consistency::budget(int input, Index position, double magnitude) {
  const ErrorModel& model = models_.at(input);
  if (!roundings_.contains(input)) roundings_[input] = model.scale().output_rounding.download();
  const std::vector<double>& roundings = roundings_[input];
  return model.rule().budget({.value = magnitude}, roundings.empty() ? 0 : roundings[position]);
}

PreciseForward compose(const Signature& signature, const PreciseForward& forward,
                       const CheckContext::Followers& followers) {
  PreciseForward composed = forward;
  Index offset = 0;
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const Slot& output = signature.outputs[i];
    if (const std::optional<Op>& op = followers.at(i)) {
      const Signature next(*op, DType::F64, {output.shape}, op->default_attrs());
      const std::optional<PreciseForward> follower = PreciseForward::of(next, Device::cpu());
      if (!follower || next.outputs.size() != 1 || next.outputs[0].shape != output.shape) {
        throw_error("{}: expected a reference, and one output of its input's shape", op->name());
      }
      const Index size = output.shape.size();
      composed.in_double =
          then(composed.in_double, follower->in_double, offset, size, follower->result_size);
      composed.in_real =
          then(composed.in_real, follower->in_real, offset, size, follower->result_size);
      composed.thread_safe = composed.thread_safe && follower->thread_safe;
    }
    offset += output.shape.size();
  }
  return composed;
}

}  // namespace gradcheck::detail
