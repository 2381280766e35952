// One worker, as the command sees it. Private.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <sys/types.h>

#include <gradcheck/runner/channel.hpp>

namespace gradcheck::detail {

/// It is spawned, since OpenMP and CUDA do not survive a fork. Whatever it starts ends with it.
class WorkerProcess {
 public:
  explicit WorkerProcess(const std::vector<std::string>& command);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { end(); }

  Channel& channel() { return channel_; }
  /// Its standard output and error. Negative once they are closed.
  int output() const { return output_.get(); }

  /// Passes some of what it has printed on to standard error.
  void forward_output();
  void forget_output() { printed_.clear(); }
  /// The last line that it printed since then.
  std::string last_words() const;

  double resident_bytes() const;
  /// The same, with each page divided among the processes that share it.
  double share_of_bytes() const;
  bool has_ended() const;
  /// Kills it, and says how it ended: "crashed with signal 11 (Segmentation fault)".
  std::string end();

 private:
  pid_t pid_ = 0;
  Channel channel_;
  Descriptor output_;
  std::string printed_;
};

}  // namespace gradcheck::detail
