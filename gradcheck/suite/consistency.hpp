// Puts each of a case's gradients through the engine. Private.
#pragma once

#include <map>

#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/probe_site.hpp>

namespace gradcheck::detail {

class Consistency {
 public:
  /// `probe_device` is as in ProbeSite. No gradient is judged as more precise than `coarsest_unit`,
  /// a unit roundoff.
  Consistency(const Instance& instance, const std::optional<PreciseForward>& forward,
              Device probe_device, const std::vector<Tensor>& upstream,
              const GradientCheckConfig& config, EvaluationBudget& budget,
              double coarsest_unit = 0);

  PropertyResult check(const std::vector<Tensor>& gradients);
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// After check(), it knows the input's scale, if there was a truth to measure.
  Budget budget(int input, Index position, double magnitude);
  /// Where the probes ran, if any did.
  std::optional<Device> probe_device() const { return site_ ? site_->device() : std::nullopt; }

 private:
  PropertyResult check_each_input(Oracle& oracle, const std::vector<Tensor>& gradients);

  const Signature& signature_;
  std::optional<ProbeSite> site_;
  std::vector<ErrorModel> models_;
  /// Per input: its model's output roundings on the host, once a budget has been asked for.
  std::map<int, std::vector<double>> roundings_;
};

/// The forward function of an op whose outputs then go through `followers`.
PreciseForward compose(const Signature& signature, const PreciseForward& forward,
                       const CheckContext::Followers& followers);

}  // namespace gradcheck::detail
