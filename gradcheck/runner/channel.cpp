// A message is its length in 8 bytes, and then itself.
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include <sys/socket.h>
#include <unistd.h>

#include <gradcheck/runner/channel.hpp>

namespace gradcheck::detail {

void Descriptor::reset(int number) {
  if (number_ >= 0) close(number_);
  number_ = number;
}

void Channel::send(std::string_view message) const {
  const std::uint64_t length = message.size();
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(message);
  for (std::size_t sent = 0; sent < bytes.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::send(socket.get(), &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL));
    if (count < 0) return;
    sent += count;
  }
}

bool Channel::receive() {
  std::array<char, 1U << 16U> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket.get(), buffer.data(), buffer.size()));
  if (count > 0) inbox_.append(buffer.data(), count);
  return count > 0;
}

std::optional<std::string> Channel::take_message() {
  std::uint64_t length = 0;
  if (inbox_.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, inbox_.data(), sizeof(length));
  if (inbox_.size() - sizeof(length) < length) return std::nullopt;
  std::string message = inbox_.substr(sizeof(length), length);
  inbox_.erase(0, sizeof(length) + length);
  return message;
}

}  // namespace gradcheck::detail
