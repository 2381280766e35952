// Chooses where a case's finite differences are taken, and sets up the oracle there. Private.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include <gradcheck/engine/case_point.hpp>
#include <gradcheck/engine/truth/kernel_audit.hpp>
#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// Where the probes of a case on `device` start out: there if the op has an f64 forward kernel for
/// it, no input is constrained and the config allows, and else on the CPU.
Device first_probe_device(const Signature& signature, const GradientCheckConfig& config,
                          Device device);

class ProbeSite {
 public:
  /// The probes run on `device` if it is not the CPU, and its f64 forward kernel is `truth` or
  /// agrees with it. The arguments must outlive this.
  ProbeSite(const CasePoint& point, PreciseForward truth, Device device,
            const std::vector<Tensor>& upstream, const GradientCheckConfig& config,
            EvaluationBudget& budget);

  /// Calls `work(oracle)`. If the device's kernel turns out to be wrong, or its memory too small,
  /// it calls it again on the host.
  template <class Work>
  auto run(const Work& work) {
    try {
      auto result = work(oracle());
      if (passes_audit()) return result;
    } catch (const DeviceOutOfMemory& error) {
      move_to_host(error.what());
    }
    return work(oracle());
  }

  /// Frees the memory that later probes could have used again.
  void release_spares() const {
    if (oracle_) oracle_->release_spares();
  }
  const PreciseForward& truth() const { return truth_; }
  /// Nothing until run() has been called.
  std::optional<Device> device() const;
  /// Why the probes left the device, or empty.
  const std::string& remark() const { return remark_; }

 private:
  Oracle& oracle();
  void start_on_device();
  Problem problem_on(const Executor& executor, PreciseForward forward) const;
  /// Moves to the host if not.
  bool passes_audit();
  void move_to_host(const std::string& reason);

  const CasePoint& point_;
  PreciseForward truth_;
  Device device_;
  const std::vector<Tensor>& upstream_;
  GradientCheckConfig config_;
  EvaluationBudget& budget_;
  std::unique_ptr<Oracle> oracle_;
  /// Until its answer is known.
  std::optional<KernelAudit> audit_;
  std::string remark_;
};

}  // namespace gradcheck::detail
