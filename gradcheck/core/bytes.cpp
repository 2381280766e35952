#include <gradcheck/core/bytes.hpp>
#include <gradcheck/core/pages.hpp>

namespace gradcheck::detail {

Bytes::Bytes(std::size_t size)
    : memory_(static_cast<std::byte*>(::operator new(size)),
              [](void* used) { ::operator delete(used); }),
      size_(size) {
  prefer_huge_pages(data(), size);
}

Bytes::Bytes(const Bytes& other) : Bytes(other.size_) { copy_bytes(data(), other.data(), size_); }

Bytes& Bytes::operator=(const Bytes& other) {
  if (this != &other) *this = Bytes(other);
  return *this;
}

Bytes& Bytes::operator=(Bytes&& other) noexcept {
  memory_ = std::move(other.memory_);
  size_ = std::exchange(other.size_, 0);
  return *this;
}

bool Bytes::operator==(const Bytes& other) const {
  return size_ == other.size_ && are_equal_bytes(data(), other.data(), size_);
}

}  // namespace gradcheck::detail
