#include <algorithm>
#include <atomic>
#include <cstring>

#include <gradcheck/core/pages.hpp>
#include <gradcheck/core/parallel.hpp>

namespace gradcheck::detail {
namespace {

// Calls body(begin, size). With a huge page for each, threads do not wait on the same fault.
template <class Body>
void in_pieces(std::size_t bytes, const Body& body) {
  if (bytes == 0) return;
  if (bytes <= kHugePage) return body(0, bytes);
  parallel_for(static_cast<Index>((bytes - 1) / kHugePage) + 1, thread_count(0),
               [&](Index piece, int) {
                 body(piece * kHugePage, std::min(kHugePage, bytes - piece * kHugePage));
               });
}

}  // namespace

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  in_pieces(bytes, [&](std::size_t begin, std::size_t size) {
    std::copy_n(static_cast<const std::byte*>(from) + begin, size,
                static_cast<std::byte*>(to) + begin);
  });
}

void fill_bytes(void* to, std::byte value, std::size_t bytes) {
  in_pieces(bytes, [&](std::size_t begin, std::size_t size) {
    std::fill_n(static_cast<std::byte*>(to) + begin, size, value);
  });
}

bool are_equal_bytes(const void* a, const void* b, std::size_t bytes) {
  std::atomic<bool> differ = false;
  in_pieces(bytes, [&](std::size_t begin, std::size_t size) {
    if (!differ && std::memcmp(static_cast<const std::byte*>(a) + begin,
                               static_cast<const std::byte*>(b) + begin, size) != 0)
      differ = true;
  });
  return !differ;
}

}  // namespace gradcheck::detail
