// Whole messages over the socket between the command and a worker. Private.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gradcheck::detail {

/// Where a worker finds its end.
inline constexpr int kWorkerSocket = 3;
/// A request starts with a ticket of this many bytes, which the answer repeats.
inline constexpr std::size_t kTicketLength = 16;
/// A worker's messages start with one of these, and then the ticket. Its first has nothing more.
inline constexpr char kReady = 'r';
inline constexpr char kLeaving = 'l';

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(); }

  int get() const { return number_; }
  void reset(int number = -1);

 private:
  int number_;
};

class Channel {
 public:
  /// If the other end is gone, the next receive() shows it.
  void send(std::string_view message) const;
  /// Takes what has arrived, or waits for some. False if the other end is gone.
  bool receive();
  std::optional<std::string> take_message();

  Descriptor socket;

 private:
  std::string inbox_;
};

}  // namespace gradcheck::detail
