// Runs jobs in worker processes, so that a kernel which crashes, hangs or takes all the memory
// costs one job. Private.
#pragma once

#include <list>
#include <map>
#include <vector>

#include <gradcheck/runner/worker_process.hpp>
#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

struct PoolSettings {
  /// Starts a process that calls become_worker() and serve().
  std::vector<std::string> command;
  int size = 1;
  /// In seconds, for each job.
  double timeout = 0;
  /// In resident bytes, for all the workers together. The largest is ended.
  double memory_limit = 0;
  /// Whether a worker that starts now would load other code than the command did. That interrupts
  /// the run.
  std::function<bool()> has_code_changed;
};

/// Workers start when they are needed. Use it from one thread, which must outlive them.
class WorkerPool : public Workers {
 public:
  explicit WorkerPool(PoolSettings settings) : settings_(std::move(settings)) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() override;

  void run(const Source& next, const Sink& take, Clock::time_point deadline) override;
  void renew() override { workers_.clear(); }

 private:
  struct Worker {
    explicit Worker(const std::vector<std::string>& command) : process(command) {}
    double seconds() const { return std::chrono::duration<double>(Clock::now() - since).count(); }

    WorkerProcess process;
    bool is_ready = false;
    bool is_gone = false;
    std::optional<Job> job;
    Index number = 0;
    std::string ticket;
    Clock::time_point since = Clock::now();
  };

  /// One that is free for `job`, if the job may start now.
  Worker* worker_for(const Job& job);
  void send_job(Worker& worker);
  void wait_for_news();
  void read_from(Worker& worker);
  /// For a worker that has started, or failed to. If it is true, the worker is gone.
  bool interrupts_for_other_code(Worker& worker) const;
  void enforce_limits();
  void enforce_memory_limit();
  /// With no `cause`, it is how the process ended.
  void lose(Worker& worker, const std::optional<std::string>& cause = std::nullopt);

  PoolSettings settings_;
  std::list<Worker> workers_;
  std::map<Index, Reply> finished_;
  Clock::time_point next_look_;
  Index tickets_ = 0;
};

}  // namespace gradcheck::detail
