// The host as a device.
#include <algorithm>
#include <new>

#include <gradcheck/core/pages.hpp>
#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/device/platform.hpp>

namespace gradcheck::detail {
namespace {

class HostBackend final : public Backend {
 public:
  std::string description() const override {
    return fmt::format("{}, {:.0f} GiB", count_of(thread_count(0), "thread"),
                       host_memory_limit() * 0x1p-30);
  }

  // Aligned here, since glibc cannot give a freed aligned block to the next request of its size.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    std::size_t room = bytes + kAlignment - 1;
    const std::shared_ptr<void> whole(::operator new(room),
                                      [](void* used) { ::operator delete(used); });
    void* memory = whole.get();
    std::align(kAlignment, bytes, memory, room);
    prefer_huge_pages(memory, bytes);
    return {whole, static_cast<std::byte*>(memory)};
  }

  void upload(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }

  void copy(void* to, const void* from, std::size_t bytes) override { copy_bytes(to, from, bytes); }
  void fill(void* to, std::byte value, std::size_t bytes) override { fill_bytes(to, value, bytes); }
  bool are_equal(const void* a, const void* b, std::size_t bytes) override {
    return are_equal_bytes(a, b, bytes);
  }

  void launch(const std::function<void()>& launcher) override { launcher(); }
  Stream stream() override { return nullptr; }
  PassRunner* pass_runner() override { return nullptr; }
};

}  // namespace

const Platform& Platform::cpu() {
  // Never destroyed, since other static objects may use it.
  static const auto* const platform = new Platform("cpu", [] {
    Backends backends;
    backends.push_back(std::make_unique<HostBackend>());
    return backends;
  });
  return *platform;
}

}  // namespace gradcheck::detail
