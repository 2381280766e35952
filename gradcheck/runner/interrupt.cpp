#include <atomic>
#include <csignal>

#include <gradcheck/runner/interrupt.hpp>

namespace gradcheck::detail {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGPIPE, &action, nullptr);  // Ctrl-C ends a `tee` too.
  // Under nohup it stays ignored.
  if (struct sigaction old{}; sigaction(SIGHUP, nullptr, &old) == 0 && old.sa_handler != SIG_IGN)
    sigaction(SIGHUP, &action, nullptr);
}

void interrupt() { interrupted = true; }
bool is_interrupted() { return interrupted; }

}  // namespace gradcheck::detail
