// One run of an op's kernels at one point, and the check of what they gave. Private.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <gradcheck/engine/plan/point_check.hpp>

namespace gradcheck::detail {

class Experiment {
 public:
  /// The arguments must outlive this. No kernel runs yet.
  Experiment(const CasePoint& point, Device device, const GradientCheckConfig& config,
             EvaluationBudget& budget);
  /// The same kernels at another point.
  Experiment(const Experiment& other, const CasePoint& point);
  Experiment(const Experiment&) = delete;
  Experiment& operator=(const Experiment&) = delete;
  ~Experiment() = default;

  /// Gives a remark if it scaled the upstream gradient. Only a case's first run is watched.
  std::string run(bool is_rerun = true);

  const CasePoint& point() const { return point_; }
  const GradientCheckConfig& config() const { return config_; }
  EvaluationBudget& budget() const { return budget_; }
  const CaseKernels& kernels() const { return kernels_; }
  /// As the kernels got it.
  const std::vector<Tensor>& upstream() const {
    return scaled_upstream_ ? *scaled_upstream_ : point_.upstream;
  }
  const KernelRun& first_run() const { return run_; }
  /// These two throw NoBackward or MisshapenGradient, or Undecidable if an output's overflow spoils
  /// the gradients.
  void require_gradients() const;
  const std::vector<Tensor>& gradients() const;

  PointCheck& check();
  /// After the gradients were judged: the same, once it has examined each input by itself.
  PointCheck& examined();
  std::optional<Device> probe_device() const {
    return check_ ? check_->probe_device() : std::nullopt;
  }
  /// Those of the run, or others that the kernels gave at the same point.
  Judgements judge_gradients(const Focus& focus = {});
  Judgements judge(const std::vector<Tensor>& gradients) { return judge(Gradients(gradients), {}); }
  Judgements judge_outputs();

 private:
  /// Gives `judge()`. If that is no pass because the kernels' rounding led to other discrete
  /// choices, the truth takes those on, and it is asked again.
  Judgements following_choices(const std::function<Judgements()>& judge);
  /// With no inputs, at the point itself.
  void take_truth_at(std::optional<std::vector<Tensor>> inputs);
  Judgements judge(const Gradients& gradients, const Focus& focus);
  /// For an op with no surrogate.
  Judgements judge_values();
  bool overflow_spoils_gradients() const;
  std::optional<Judgements> judge_at_loss_scale();

  const CasePoint& point_;
  const GradientCheckConfig& config_;
  EvaluationBudget& budget_;
  CaseKernels kernels_;
  std::optional<std::vector<Tensor>> scaled_upstream_;
  KernelRun run_;
  bool must_examine_ = false;
  bool output_overflows_ = false;
  bool has_compared_choices_ = false;
  /// Where the truth is taken, if that is not at the point.
  std::optional<CasePoint> true_point_;
  std::optional<PointCheck> check_;
};

}  // namespace gradcheck::detail
