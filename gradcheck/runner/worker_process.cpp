#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/runner/worker_process.hpp>

namespace gradcheck::detail {
namespace {

constexpr std::size_t kLongestLastWords = 400;

void require_started(int error) {
  if (error != 0) throw_error("cannot start a worker: {}", std::generic_category().message(error));
}

// In a process group of its own, with the interrupts blocked: a scheduler signals every process of
// a job, and a worker that died of that would look like a crash.
pid_t spawn(std::vector<std::string> command, int socket, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, kWorkerSocket);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  require_started(error);
  return pid;
}

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  require_started(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno);
  channel_.socket.reset(ends[0]);
  const Descriptor its_socket(ends[1]);
  require_started(pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno);
  output_.reset(ends[0]);
  const Descriptor its_output(ends[1]);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  pid_ = spawn(command, its_socket.get(), its_output.get());
}

void WorkerProcess::forward_output() {
  std::array<char, 1U << 16U> buffer;
  const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
  if (count == 0) output_.reset();
  if (count <= 0) return;
  std::cerr.write(buffer.data(), count);
  printed_.append(buffer.data(), count);
  printed_.erase(0, printed_.size() - std::min(printed_.size(), kLongestLastWords));
}

std::string WorkerProcess::last_words() const {
  std::string text = printed_.substr(0, printed_.find_last_not_of(" \t\r\n") + 1);
  text.erase(0, text.rfind('\n') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

double WorkerProcess::resident_bytes() const {
  double mapped = 0;
  double resident = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid_)) >> mapped >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double WorkerProcess::share_of_bytes() const {
  std::ifstream totals(fmt::format("/proc/{}/smaps_rollup", pid_));
  for (std::string word; totals >> word;) {
    if (double kibibytes = 0; word == "Pss:" && totals >> kibibytes) return 1024 * kibibytes;
  }
  return resident_bytes();
}

bool WorkerProcess::has_ended() const {
  siginfo_t info{};
  return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::string WorkerProcess::end() {
  if (pid_ == 0) return "";
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // It may have left its group.
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  forward_output();
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGKILL) return "was killed, as the system does when memory runs out";
  return fmt::format("crashed with signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace gradcheck::detail
