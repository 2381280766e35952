#include <csignal>
#include <cstdio>
#include <fstream>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <gradcheck/runner/channel.hpp>
#include <gradcheck/runner/serve.hpp>

namespace gradcheck::detail {

void become_worker() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The command may have died before that call, and has then closed its end.
  if (pollfd socket{kWorkerSocket, 0, 0}; poll(&socket, 1, 0) > 0)
    throw Error("a worker needs the command that starts it");
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  // If memory runs out between two looks of the command, the system ends this process first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // So that a kernel's last words are out before it crashes.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
}

void serve(const Handler& handler) {
  const pid_t worker = getpid();
  Channel channel;
  channel.socket.reset(kWorkerSocket);
  channel.send({&kReady, 1});
  while (channel.receive()) {
    const std::optional<std::string> request = channel.take_message();
    if (!request) continue;
    const Answer answer = handler(request->substr(kTicketLength));
    // A child that a kernel has forked gets here too. It must neither answer nor take a request.
    if (getpid() != worker) _exit(0);
    std::fflush(nullptr);
    channel.send((answer.needs_new_worker ? kLeaving : kReady) + request->substr(0, kTicketLength) +
                 answer.bytes);
    if (answer.needs_new_worker) return;
  }
}

}  // namespace gradcheck::detail
