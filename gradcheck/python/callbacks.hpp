// Calls into Python from a check, which runs without the GIL.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <nanobind/nanobind.h>

#include <gradcheck/suite/result.hpp>

namespace gradcheck::python {

namespace nb = nanobind;

/// Make and destroy it with the GIL held.
class Callbacks {
 public:
  /// Takes the GIL for `body`, and turns a Python exception into an Error. After one that is not an
  /// Exception, such as KeyboardInterrupt, every call throws, which ends the check.
  void call(const std::function<void()>& body);
  /// For long work that calls no Python, on any thread: lets Ctrl-C end it.
  void poll_signals();

  /// These two need the GIL.
  void rethrow_interrupt();
  /// The exception behind an `error` verdict, or None.
  nb::object cause_of(const Result& result) const;

 private:
  std::vector<std::pair<std::string, nb::object>> exceptions_;
  std::optional<nb::python_error> interrupt_;
  std::atomic<bool> is_interrupted_ = false;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_poll_;
};

/// "ValueError: its message".
std::string description_of(const nb::python_error& error);

}  // namespace gradcheck::python
