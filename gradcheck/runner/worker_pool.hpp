// Runs jobs in worker processes, so that a kernel which crashes, hangs or takes all the memory
// costs one job. Private.
#pragma once

#include <chrono>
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
};

/// Workers start when they are needed. Use it from one thread, which must outlive them.
class WorkerPool : public Workers {
 public:
  explicit WorkerPool(PoolSettings settings) : settings_(std::move(settings)) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() override;

  void run(const Source& next, const Sink& take) override;
  void renew() override { workers_.clear(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Worker {
    explicit Worker(const std::vector<std::string>& command) : process(command) {}
    double seconds() const { return std::chrono::duration<double>(Clock::now() - since).count(); }

    WorkerProcess process;
    bool is_ready = false;
    bool is_gone = false;
    std::optional<Job> job;
    Index number = 0;
    Clock::time_point since = Clock::now();
  };

  /// One that is free for `job`, if the job may start now.
  Worker* worker_for(const Job& job);
  static void send_job(Worker& worker);
  void wait_for_news();
  void read_from(Worker& worker);
  void enforce_limits();
  /// With no `cause`, it is how the process ended.
  void lose(Worker& worker, const std::optional<std::string>& cause = std::nullopt);

  PoolSettings settings_;
  std::list<Worker> workers_;
  std::map<Index, Reply> finished_;
  Clock::time_point next_look_;
};

}  // namespace gradcheck::detail
