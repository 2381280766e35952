// Judges gradients and outputs at one set of inputs and one upstream gradient. Private.
#pragma once

#include <map>

#include <gradcheck/engine/noise/roundings.hpp>
#include <gradcheck/engine/plan/input_check.hpp>
#include <gradcheck/engine/plan/kernel_answers.hpp>
#include <gradcheck/engine/truth/probe_site.hpp>

namespace gradcheck::detail {

/// The inputs to judge, with what is known of each. Empty for all of them.
using Focus = std::map<int, Structure>;

class PointCheck {
 public:
  /// `probe_device` is as in ProbeSite. No gradient is judged as more precise than `coarsest_unit`,
  /// a unit roundoff.
  PointCheck(const CasePoint& point, const std::optional<PreciseForward>& forward,
             Device probe_device, const std::vector<Tensor>& upstream,
             const GradientCheckConfig& config, EvaluationBudget& budget, double coarsest_unit = 0);

  /// With no `roundings`, none is allowed for.
  Judgements check(const std::vector<Tensor>& gradients, Roundings* roundings = nullptr,
                   KernelAnswers* answers = nullptr, const Focus& focus = {});
  Judgements check_outputs(const std::vector<Tensor>& outputs, Roundings& roundings);
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// After check(), these know what it measured, if there was a truth to measure.
  Budget budget(int input, Index position, double magnitude);
  const std::vector<InputFindings>& findings() const { return findings_; }
  std::vector<Kinks> kinks() const;
  /// Where the probes ran, if any did.
  std::optional<Device> probe_device() const { return site_ ? site_->device() : std::nullopt; }

 private:
  Judgement check_input(Oracle& oracle, int input, const Tensor& gradient, Allowance allowance,
                        KernelAnswers* answers, const Focus& focus);
  void add_diagnosis(Fault& fault, int input, const Tensor& gradient,
                     const KernelAnswers* answers) const;

  const CasePoint& point_;
  std::optional<ProbeSite> site_;
  /// These two are per input.
  std::vector<ErrorModel> models_;
  std::vector<InputFindings> findings_;
  /// Per input: its model's output roundings on the host, once a budget has been asked for.
  std::map<int, std::vector<double>> roundings_;
};

}  // namespace gradcheck::detail
