// Advice to the operating system on large arrays. Private.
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

}  // namespace gradcheck::detail
