#include <algorithm>
#include <utility>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/footprint.hpp>
#include <gradcheck/engine/truth/device_forward.hpp>
#include <gradcheck/engine/truth/probe_site.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

Device first_probe_device(const Signature& signature, const GradientCheckConfig& config,
                          Device device) {
  const OpDefinition& op = OpDefinition::of(signature.op);
  // The f64 forward kernel of the last two is not the function that has the slopes.
  return !config.probe_on_host && !signature.has_constraint() && !op.reference_kernel &&
                 !op.surrogate && !op.quantised &&
                 signature.op.forward(widest(signature.dtype), device)
             ? device
             : Device::cpu();
}

ProbeSite::ProbeSite(const CasePoint& point, PreciseForward truth, Device device,
                     const std::vector<Tensor>& upstream, const GradientCheckConfig& config,
                     EvaluationBudget& budget)
    : point_(point),
      truth_(std::move(truth)),
      device_(device),
      upstream_(upstream),
      config_(config),
      budget_(budget) {}

std::optional<Device> ProbeSite::device() const {
  return oracle_ ? std::optional(device_) : std::nullopt;
}

Problem ProbeSite::problem_on(const Executor& executor, PreciseForward forward) const {
  return {executor,      point_.signature, std::move(forward),
          point_.inputs, upstream_,        point_.random.stream("engine")};
}

void ProbeSite::start_on_device() {
  const Signature& signature = point_.signature;
  const Executor executor(device_, config_.threads);
  Problem problem =
      problem_on(executor, with_device_kernel(truth_, executor, signature, point_.inputs));
  const bool judges_f64 =
      std::ranges::count(signature.inputs, DType::F64, &InputSlot::gradient_dtype) > 0;
  try {
    if (truth_.device != device_) {
      const Problem on_host(Executor(Device::cpu(), config_.threads), signature, truth_,
                            point_.inputs, {}, problem.random);
      audit_.emplace(problem, on_host, judges_f64, budget_);
    }
  } catch (const OpFailure& refusal) {
    // A kernel that keeps some tensor in f32 may refuse it in f64, and is not needed.
    return move_to_host(refusal.what());
  }
  oracle_ = std::make_unique<Oracle>(std::move(problem), config_, budget_);
  if (audit_ && !audit_->runs_in_background()) passes_audit();
}

Oracle& ProbeSite::oracle() {
  if (!oracle_ && !device_.is_cpu()) start_on_device();
  if (!oracle_) {
    if (const auto why =
            why_too_large(point_.signature, config_, Device::cpu(), Work::JointCheck)) {
      throw Undecidable(Reason::TooLarge, remark_.empty() ? *why : remark_ + "; there, " + *why);
    }
    oracle_ = std::make_unique<Oracle>(problem_on(Executor(device_, config_.threads), truth_),
                                       config_, budget_);
  }
  return *oracle_;
}

bool ProbeSite::passes_audit() {
  if (!audit_) return true;
  // If the audit throws, the next work must not find an oracle that nobody vouched for.
  std::unique_ptr<Oracle> audited = std::move(oracle_);
  const std::optional<Index> departure = std::exchange(audit_, std::nullopt)->find_departure();
  if (!departure) {
    oracle_ = std::move(audited);
    return true;
  }
  move_to_host(fmt::format("its f64 forward kernel jumps or differs from the {} at {}",
                           truth_.in_real ? "reference" : "CPU's",
                           audited->problem().name_output(*departure)));
  return false;
}

void ProbeSite::move_to_host(const std::string& reason) {
  remark_ = fmt::format("the probes moved from {} to the host: {}", to_string(device_), reason);
  device_ = Device::cpu();
  oracle_.reset();
  audit_.reset();
}

}  // namespace gradcheck::detail
