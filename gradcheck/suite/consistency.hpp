// Puts each of a case's gradients through the engine. Private.
#pragma once

#include <memory>

#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/oracle.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/instance.hpp>

namespace gradcheck::detail {

class Consistency {
 public:
  /// No gradient is judged as more precise than `coarsest_unit`, a unit roundoff.
  Consistency(const Instance& instance, const std::optional<PreciseForward>& forward,
              const std::vector<Tensor>& upstream, const GradientCheckConfig& config,
              EvaluationBudget& budget, double coarsest_unit = 0);

  PropertyResult check(const std::vector<Tensor>& gradients);
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// After check(), it knows the input's scale, if there was a truth to measure.
  const ErrorModel& model(int input) const { return models_.at(input); }

 private:
  template <class Work>
  auto within_share(Index shares, const Work& work);

  const Signature& signature_;
  std::unique_ptr<Oracle> oracle_;
  std::vector<ErrorModel> models_;
};

/// The forward function of an op whose outputs then go through `followers`.
PreciseForward compose(const Signature& signature, const PreciseForward& forward,
                       const CheckContext::Followers& followers);

}  // namespace gradcheck::detail
