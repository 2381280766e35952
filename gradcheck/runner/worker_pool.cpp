#include <algorithm>
#include <thread>

#include <poll.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/runner/interrupt.hpp>
#include <gradcheck/runner/worker_pool.hpp>

namespace gradcheck::detail {
namespace {

using namespace std::chrono_literals;

// In this time a kernel can touch about 100 MB.
constexpr auto kLookInterval = 20ms;
// In seconds. Importing a framework from a network drive is slow, and is no kernel's fault.
constexpr double kLeastTimeToStart = 300;

}  // namespace

// A worker that ends by itself writes what a profiler or a coverage tool has gathered.
WorkerPool::~WorkerPool() {
  for (Worker& worker : workers_) worker.process.channel().socket.reset();
  const auto deadline = Clock::now() + 1s;
  for (Worker& worker : workers_) {
    while (!worker.job && !worker.process.has_ended() && Clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  }
}

void WorkerPool::run(const Source& next, const Sink& take, Clock::time_point deadline) {
  Index issued = 0;
  Index taken = 0;
  std::optional<Job> waiting = next();
  while ((waiting || taken < issued) && !is_interrupted() && Clock::now() < deadline) {
    while (Worker* const worker = waiting ? worker_for(*waiting) : nullptr) {
      worker->job = std::move(waiting);
      worker->number = issued++;
      if (worker->is_ready) send_job(*worker);
      waiting = next();
    }
    // After the workers have their next jobs, so that they do not wait for this.
    while (const auto reply = finished_.extract(taken)) take(taken++, reply.mapped());
    if (taken < issued) wait_for_news();
  }
  workers_.remove_if([](const Worker& worker) { return worker.job.has_value(); });
  for (const auto& [number, reply] : std::exchange(finished_, {})) take(number, reply);
}

WorkerPool::Worker* WorkerPool::worker_for(const Job& job) {
  const auto is_in_the_way = [&](const Worker& worker) {
    return worker.job && (job.runs_alone || worker.job->runs_alone);
  };
  if (std::ranges::any_of(workers_, is_in_the_way)) return nullptr;
  const auto idle =
      std::ranges::find_if(workers_, [](const Worker& worker) { return !worker.job; });
  if (idle != workers_.end()) return &*idle;
  return std::ssize(workers_) < settings_.size ? &workers_.emplace_back(settings_.command)
                                               : nullptr;
}

void WorkerPool::send_job(Worker& worker) {
  worker.process.forget_output();
  worker.since = Clock::now();
  worker.ticket = fmt::format("{:0{}x}", tickets_++, kTicketLength);
  worker.process.channel().send(worker.ticket + worker.job->request);
}

void WorkerPool::wait_for_news() {
  std::vector<pollfd> watched;
  for (Worker& worker : workers_) {
    watched.push_back({worker.process.output(), POLLIN, 0});
    watched.push_back({worker.process.channel().socket.get(), POLLIN, 0});
  }
  // A signal cuts it short, and an answer may then lie unread.
  if (poll(watched.data(), watched.size(), kLookInterval.count()) < 0) return;
  auto news = watched.begin();
  for (Worker& worker : workers_) {
    if (news++->revents != 0) worker.process.forward_output();
    if (news++->revents != 0) read_from(worker);
  }
  if (Clock::now() >= next_look_) enforce_limits();
  workers_.remove_if([](const Worker& worker) { return worker.is_gone; });
}

void WorkerPool::read_from(Worker& worker) {
  if (!worker.process.channel().receive()) return lose(worker);
  const std::optional<std::string> message = worker.process.channel().take_message();
  if (!message) return;
  if (!worker.is_ready) {
    worker.is_ready = true;
    if (!interrupts_for_other_code(worker)) send_job(worker);
    return;
  }
  if (!worker.job || message->find(worker.ticket) != 1)
    return lose(worker, "wrote to the command's socket");
  finished_[worker.number] = {message->substr(1 + kTicketLength), Reply::Loss::None,
                              worker.seconds()};
  worker.job.reset();
  worker.is_gone = message->front() == kLeaving;
}

bool WorkerPool::interrupts_for_other_code(Worker& worker) const {
  if (!settings_.has_code_changed()) return false;
  interrupt();
  worker.is_gone = true;
  return true;
}

void WorkerPool::enforce_limits() {
  next_look_ = Clock::now() + kLookInterval;
  for (Worker& worker : workers_) {
    if (worker.is_gone) continue;
    const double limit =
        worker.is_ready ? settings_.timeout : std::max(settings_.timeout, kLeastTimeToStart);
    // A child of a dead worker may keep the socket open.
    const bool has_ended = worker.process.has_ended();
    if (pollfd socket{worker.process.channel().socket.get(), POLLIN, 0}; poll(&socket, 1, 0) > 0)
      continue;
    if (has_ended) {
      lose(worker);
    } else if (worker.job && worker.seconds() > limit) {
      lose(worker, fmt::format("timed out after {:g} s; see --timeout", limit));
    }
  }
  enforce_memory_limit();
}

// Shares are slow to measure, and never more than what is resident.
void WorkerPool::enforce_memory_limit() {
  std::pair<double, Worker*> largest;
  for (const auto measure : {&WorkerProcess::resident_bytes, &WorkerProcess::share_of_bytes}) {
    double total = 0;
    largest = {0, nullptr};
    for (Worker& worker : workers_) {
      const double bytes = worker.is_gone ? 0 : (worker.process.*measure)();
      total += bytes;
      if (bytes > largest.first) largest = {bytes, &worker};
    }
    if (total <= settings_.memory_limit) return;
  }
  lose(*largest.second,
       fmt::format("ran out of memory, past the limit of {:.3g} GiB; see --max-memory",
                   settings_.memory_limit * 0x1p-30));
}

void WorkerPool::lose(Worker& worker, const std::optional<std::string>& cause) {
  if (!worker.is_ready && interrupts_for_other_code(worker)) return;
  const std::string ending = worker.process.end();
  worker.is_gone = true;
  if (!worker.job) return;
  const std::string words = cause ? "" : worker.process.last_words();
  finished_[worker.number] = {
      fmt::format("the worker{} {}{}{}", worker.is_ready ? "" : ", while starting,",
                  cause.value_or(ending), words.empty() ? "" : "; it last printed: ", words),
      cause ? Reply::Loss::Limit : Reply::Loss::Crash, worker.seconds()};
  worker.job.reset();
}

}  // namespace gradcheck::detail
