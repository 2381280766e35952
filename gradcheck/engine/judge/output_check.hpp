// Judges a forward kernel's outputs against the true ones. Private.
#pragma once

#include <span>
#include <vector>

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

class OutputCheck {
 public:
  OutputCheck(Oracle& oracle, const Computation& computation)
      : oracle_(oracle), computation_(computation) {}

  /// Whether it passes with no look at the size of its terms.
  bool is_plainly_right(int number, const ConstTensorView& output) const;
  /// Elements whose true value is NaN are left out.
  Judgement judge(int number, const Tensor& output, const Allowance& allowance);

 private:
  DeviceArray<double> truth_of(int number) const;
  ErrorModel plain_model(int number) const;
  Judgement judge_values(const Slot& slot, const Tensor& output,
                         const std::vector<double>& expected, const std::vector<double>& terms,
                         std::span<const double> allowance, const ErrorModel& model) const;
  /// `first` is the output's position among them all.
  Judgement judge_integers(const Slot& slot, Index first, const Tensor& output,
                           const std::vector<double>& expected) const;
  std::vector<double> terms_of(Index first, Index size);

  Oracle& oracle_;
  Computation computation_;
  std::vector<double> terms_;
};

}  // namespace gradcheck::detail
