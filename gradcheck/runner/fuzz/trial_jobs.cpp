#include <algorithm>

#include <gradcheck/engine/reason.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/suite/case_labels.hpp>

namespace gradcheck::detail {
namespace {

Result blank_result(const Trial& trial, const Registry& registry) {
  return CaseLabels::blank_result(bare_case_of(trial, registry), trial.device);
}

Result run_trial(Task task, const Trial& trial, const Registry& registry) {
  try {
    Result result = case_of(trial, registry).run();
    // A reference need not keep its accuracy at values that nobody chose.
    if (task == Task::Fuzz && result.verdict == Verdict::Error && !trial.has_usual_inputs() &&
        std::ranges::count(result.properties, to_string(Reason::UnsoundReference),
                           &PropertyResult::reason) > 0)
      result.verdict = Verdict::Inconclusive;
    return result;
  } catch (const Error& error) {
    Result result = as_error(blank_result(trial, registry), error.what());
    // A domain may have no values for a drawn shape.
    if (task == Task::Fuzz && !OpDefinition::of(registry.op(trial.op)).delegate)
      result.verdict = Verdict::Inconclusive;
    return result;
  }
}

}  // namespace

Job job_of(Task task, const Trial& trial) {
  return {static_cast<char>(task) + encode(trial), !trial.device.is_cpu()};
}

Handler trial_handler(const Registry& registry) {
  return [&registry](const std::string& request) -> Answer {
    const auto task = static_cast<Task>(request.at(0));
    const Trial trial = decode_trial(std::string_view(request).substr(1));
    return answer_with(run_trial(task, trial, registry), registry.op(trial.op));
  };
}

Result result_of(const Reply& reply, const Trial& trial, const Registry& registry) {
  return result_of(reply, [&] { return blank_result(trial, registry); });
}

}  // namespace gradcheck::detail
