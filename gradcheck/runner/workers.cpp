#include <algorithm>
#include <utility>

#include <gradcheck/op/definition.hpp>
#include <gradcheck/report/report.hpp>
#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

std::optional<Reply> Workers::run_one(Job job, Clock::time_point deadline) {
  std::optional<Job> waiting = std::move(job);
  std::optional<Reply> reply;
  run([&] { return std::exchange(waiting, std::nullopt); },
      [&](Index, const Reply& given) { reply = given; }, deadline);
  return reply;
}

void InProcess::run(const Source& next, const Sink& take, Clock::time_point deadline) {
  for (Index number = 0; Clock::now() < deadline; ++number) {
    const std::optional<Job> job = next();
    if (!job) return;
    take(number, {handler_(job->request).bytes});
  }
}

Answer answer_with(const Result& result, const Op& op) {
  // A Python exception on the CPU leaves the process sound, and a new one takes seconds.
  const bool is_harmless = OpDefinition::of(op).delegate && result.device.is_cpu();
  const bool has_error =
      result.verdict == Verdict::Error ||
      std::ranges::count(result.properties, Verdict::Error, &PropertyResult::verdict) > 0;
  return {encode(result), has_error && !is_harmless};
}

Result result_of(const Reply& reply, const std::function<Result()>& blank) {
  if (reply.loss == Reply::Loss::None) return decode_result(reply.text);
  Result result = as_error(blank(), reply.text);
  result.seconds = reply.seconds;
  return result;
}

Result as_error(Result blank, std::string cause) {
  blank.verdict = Verdict::Error;
  blank.message = std::move(cause);
  return blank;
}

}  // namespace gradcheck::detail
