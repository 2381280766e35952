// The memory of a Tensor. Not for users.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace gradcheck::detail {

/// Copying it copies the bytes. Unlike a vector, it can start uninitialised or take memory over.
class Bytes {
 public:
  Bytes() = default;
  /// Not initialised.
  explicit Bytes(std::size_t size);
  /// Nothing else may write to that memory.
  Bytes(std::shared_ptr<std::byte> memory, std::size_t size)
      : memory_(std::move(memory)), size_(size) {}
  Bytes(const Bytes& other);
  Bytes(Bytes&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  Bytes& operator=(const Bytes& other);
  Bytes& operator=(Bytes&& other) noexcept;
  ~Bytes() = default;

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return size_; }

  bool operator==(const Bytes& other) const;

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

}  // namespace gradcheck::detail
