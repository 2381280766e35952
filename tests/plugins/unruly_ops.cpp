// A plug-in whose kernels misbehave in ways that would end or spoil a process.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <list>
#include <stdexcept>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

/// A right f32 tanh that does `mischief` first.
Op tanh_after(const std::string& name, const std::function<void(Index size)>& mischief) {
  const BackwardKernel right = catalogue("tanh").backward(DType::F32, Device::cpu());
  return Op(name)
      .with_input("x")
      .with_elementwise_reference([](auto x) { return math::tanh(x); })
      .with_example({{7}})
      .with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
        mischief(call.input(0).size());
        right(call);
      });
}

void crash() {
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer has a handler of its own.
  std::raise(SIGSEGV);
}

// It starts a process too, and writes both ids to the file that PID_FILE names.
void hang() {
  const pid_t child = fork();
  if (const char* const file = std::getenv("PID_FILE"); file != nullptr && child > 0)
    std::ofstream(file) << getpid() << ' ' << child << '\n';
  sleep(120);
  _exit(0);
}

// It stops at 4 GiB, so that a broken limit fails the test and spares the machine.
void take_memory() {
  std::list<std::string> blocks;
  while (blocks.size() < 512) blocks.emplace_back(std::size_t{1} << 23U, 'x');
}

// Both processes go on.
void fork_once() { [[maybe_unused]] static const pid_t child = fork(); }

// Until the test has answered the file "waiting" with the file "go".
void wait_for_test() {
  std::ofstream("waiting").put('\n');
  while (access("go", F_OK) != 0) usleep(10'000);
}

// As the weights of a model, or a framework's libraries, are. It then gives the command time to
// look.
void map_shared_file() {
  static bool is_mapped = false;
  if (std::exchange(is_mapped, true)) return;
  const int file = open("shared", O_RDONLY);
  if (file < 0 || mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED | MAP_POPULATE,
                       file, 0) == MAP_FAILED)
    throw std::runtime_error("cannot map it");
  sleep(2);
}

// As a CUDA context is after an illegal access.
bool is_poisoned = false;

}  // namespace

GRADCHECK_PLUGIN(registry) {
  std::puts("loading {");
  registry.add(tanh_after("crashes", [](Index) { crash(); }));
  registry.add(tanh_after("crashes_from_37", [](Index size) {
    if (size >= 37) crash();
  }));
  const Op right = tanh_after("keeps_state", [](Index) {});
  registry.add(right.with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
    static const Index first_size = call.input(0).size();
    if (call.input(0).size() <= first_size) right.backward(DType::F32, Device::cpu())(call);
  }));
  registry.add(tanh_after("aborts", [](Index) {
    std::puts("the tile is too small");
    std::abort();
  }));
  registry.add(tanh_after("exits", [](Index) { std::exit(0); }));
  registry.add(tanh_after("hangs", [](Index) { hang(); }));
  registry.add(tanh_after("hungry", [](Index) { take_memory(); }));
  registry.add(
      tanh_after("chatters", [](Index) { std::cout << std::string(100000, '}') << "noise\n"; }));
  registry.add(tanh_after("poisons", [](Index) {
    is_poisoned = true;
    throw std::runtime_error("an illegal access");
  }));
  registry.add(tanh_after("forks", [](Index) { fork_once(); }));
  registry.add(tanh_after("waits", [](Index) { wait_for_test(); }));
  for (const char* name : {"maps", "maps_too"})
    registry.add(tanh_after(name, [](Index) { map_shared_file(); }));
  registry.add(
      right.with_name("slow_and_wrong").with_backward(DType::F32, Device::cpu(), [](auto&) {
        usleep(300'000);
      }));
  registry.add(
      tanh_after("\033[2J\xc2\x9b", [](Index) { throw std::runtime_error("\033]0;x\a"); }));
  registry.add(tanh_after("right", [](Index) {
    if (is_poisoned) throw std::runtime_error("poisoned");
  }));
}
