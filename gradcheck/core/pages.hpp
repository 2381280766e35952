// Large stretches of the host's memory. Private.
#pragma once

#include <cstddef>
#include <memory>

#include <sys/mman.h>

namespace gradcheck::detail {

inline constexpr std::size_t kHugePage = std::size_t{1} << 21U;

/// For memory that is not yet touched. The first touch of small pages costs more than most passes.
inline void prefer_huge_pages(void* memory, std::size_t bytes) {
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

/// These three share a long stretch among the threads.
void copy_bytes(void* to, const void* from, std::size_t bytes);
void fill_bytes(void* to, std::byte value, std::size_t bytes);
bool are_equal_bytes(const void* a, const void* b, std::size_t bytes);

}  // namespace gradcheck::detail
