// Judges gradients and outputs at one set of inputs and one upstream gradient. Private.
#pragma once

#include <map>

#include <gradcheck/engine/noise/roundings.hpp>
#include <gradcheck/engine/plan/input_check.hpp>
#include <gradcheck/engine/plan/joint_check.hpp>

namespace gradcheck::detail {

/// Gradients to judge. They come to the host only if some input has to be examined.
struct Gradients {
  explicit Gradients(const std::vector<Tensor>& tensors)
      : views([&tensors] { return views_of(tensors); }),
        on_host([&tensors]() -> const auto& { return tensors; }) {}
  explicit Gradients(const KernelRun& run)
      : views([&run] { return run.gradients(); }),
        on_host([&run]() -> const auto& { return run.gradients_on_host(); }),
        are_of_run(true) {}

  std::function<Views()> views;
  std::function<const std::vector<Tensor>&()> on_host;
  bool are_of_run = false;
};

class PointCheck {
 public:
  /// `probe_device` is as in ProbeSite. No gradient is judged as more precise than `coarsest_unit`,
  /// a unit roundoff.
  PointCheck(const CasePoint& point, const std::optional<PreciseForward>& forward,
             Device probe_device, const std::vector<Tensor>& upstream,
             const GradientCheckConfig& config, EvaluationBudget& budget, double coarsest_unit = 0);

  /// With no `roundings`, none is allowed for.
  Judgements check(const Gradients& gradients, Roundings* roundings = nullptr,
                   KernelAnswers* answers = nullptr, const Focus& focus = {});
  /// Replaces the model that the point gives an input.
  void set_model(int input, ErrorModel model) { models_.at(input) = std::move(model); }
  /// From now on, check() examines each input. Tells whether one has passed without that.
  bool forgo_joint_check();
  /// Whether the outputs pass with no allowance. That needs nothing on the host.
  bool are_plainly_right(const Views& outputs);
  Judgements check_outputs(const std::vector<Tensor>& outputs, Roundings& roundings);
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// After check(), these know what it measured, if there was a truth to measure. The joint check
  /// finds no kinks, and only the plainest budgets.
  const ErrorModel& model(int input) const { return models_.at(input); }
  Budget budget(int input, Index position, double magnitude);
  const std::vector<InputFindings>& findings() const { return findings_; }
  std::vector<Kinks> kinks() const;
  /// Where the probes ran, if any did.
  std::optional<Device> probe_device() const { return site_ ? site_->device() : std::nullopt; }

 private:
  Judgements examine(Oracle& oracle, const std::vector<int>& inputs,
                     const std::map<int, InputFindings>& passed, const Gradients& gradients,
                     Roundings* roundings, KernelAnswers* answers, const Focus& focus);
  Computation computation_of_outputs() const;
  Judgement check_input(Oracle& oracle, int input, const Tensor& gradient, Allowance allowance,
                        KernelAnswers* answers, const Focus& focus);
  void add_diagnosis(Oracle& oracle, int input, const Gradients& gradients,
                     const KernelAnswers* answers, bool is_sparse);

  const CasePoint& point_;
  const std::vector<Tensor>& upstream_;
  const GradientCheckConfig& config_;
  std::optional<ProbeSite> site_;
  bool may_join_ = true;
  bool has_joined_ = false;
  /// These two are per input.
  std::vector<ErrorModel> models_;
  std::vector<InputFindings> findings_;
  /// Per input: its model's output roundings on the host, once a budget has been asked for.
  std::map<int, std::vector<double>> roundings_;
};

}  // namespace gradcheck::detail
