// Puts each of a case's gradients, and its outputs, through the engine. Private.
#pragma once

#include <map>

#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/gradient_judge.hpp>
#include <gradcheck/suite/probe_site.hpp>
#include <gradcheck/suite/redraws.hpp>

namespace gradcheck::detail {

class Consistency {
 public:
  /// `probe_device` is as in ProbeSite. No gradient is judged as more precise than `coarsest_unit`,
  /// a unit roundoff.
  Consistency(const Instance& instance, const std::optional<PreciseForward>& forward,
              Device probe_device, const std::vector<Tensor>& upstream,
              const GradientCheckConfig& config, EvaluationBudget& budget,
              double coarsest_unit = 0);

  PropertyResult check(const std::vector<Tensor>& gradients,
                       const std::optional<GradientSource>& source,
                       const Allowances& allowances = {});
  PropertyResult check_outputs(const std::vector<Tensor>& outputs, const Allowances& allowances);
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// After check(), these four know what it measured, if there was a truth to measure.
  Budget budget(int input, Index position, double magnitude);
  const std::vector<Kinks>& kinks() const { return kinks_; }
  const Leans& leans() const { return leans_; }
  const std::vector<Index>& block_sizes() const { return block_sizes_; }
  /// Where the probes ran, if any did.
  std::optional<Device> probe_device() const { return site_ ? site_->device() : std::nullopt; }

 private:
  PropertyResult check_each_input(Oracle& oracle, const std::vector<Tensor>& gradients,
                                  GradientJudge& judge);

  const Instance& instance_;
  std::optional<ProbeSite> site_;
  std::vector<ErrorModel> models_;
  std::vector<Kinks> kinks_;
  Leans leans_;
  std::vector<Index> block_sizes_;
  /// Per input: its model's output roundings on the host, once a budget has been asked for.
  std::map<int, std::vector<double>> roundings_;
};

/// The unit roundoff of the coarser arithmetic that the op declares, or 0.
double arithmetic_unit(const Op& op);

/// Adds the verdict on one tensor, which `label` names, to that on a property.
void merge(PropertyResult& result, const std::string& label, Judgement judgement);

}  // namespace gradcheck::detail
