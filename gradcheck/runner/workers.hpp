// What runs a stream of jobs, in this process or in others. Private.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

struct Job {
  std::string request;
  /// It uses every thread or a GPU, so no other runs beside it.
  bool runs_alone = false;
};

struct Reply {
  enum class Loss : std::uint8_t { None, Crash, Limit };

  /// The answer, or the cause if the worker was lost.
  std::string text;
  Loss loss = Loss::None;
  double seconds = 0;
};

struct Answer {
  std::string bytes;
  /// The process may be damaged, as a CUDA context is by an illegal access.
  bool needs_new_worker = false;
};
using Handler = std::function<Answer(const std::string& request)>;

class Workers {
 public:
  using Source = std::function<std::optional<Job>()>;
  using Sink = std::function<void(Index job, const Reply& reply)>;

  virtual ~Workers() = default;

  /// Takes jobs until `next` has none, and gives their replies to `take` in the same order,
  /// numbered from 0. After an interrupt or the deadline it gives those that had finished, and
  /// returns.
  virtual void run(const Source& next, const Sink& take, Clock::time_point deadline) = 0;
  /// The next job gets a process that has run no other, if there are processes.
  virtual void renew() {}
  /// Nothing after an interrupt or the deadline.
  std::optional<Reply> run_one(Job job, Clock::time_point deadline);
};

/// Runs each job on the calling thread, to its end.
class InProcess : public Workers {
 public:
  explicit InProcess(Handler handler) : handler_(std::move(handler)) {}
  void run(const Source& next, const Sink& take, Clock::time_point deadline) override;

 private:
  Handler handler_;
};

/// What a worker sends back for a case of `op`.
Answer answer_with(const Result& result, const Op& op);
/// The worker's result, or else `blank` as an error with the cause of the loss.
Result result_of(const Reply& reply, const std::function<Result()>& blank);
Result as_error(Result blank, std::string cause);

}  // namespace gradcheck::detail
