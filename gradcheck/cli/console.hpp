// Prints results as they come. Colour and the progress bar appear on a terminal only.
#pragma once

#include <chrono>
#include <cstddef>
#include <ostream>
#include <string>
#include <vector>

#include <gradcheck/suite/result.hpp>

namespace gradcheck::cli {

class Console {
 public:
  /// Writes to standard output, or to standard error if a report needs that.
  Console(bool to_standard_error, bool verbose);

  /// Stays until the next result.
  void show_progress(std::size_t done, std::size_t total, const std::string& label);
  void show_result(const Result& result);
  void show_totals(const std::vector<Result>& results);

 private:
  std::string painted(const std::string& text, Verdict verdict) const;

  std::ostream& out_;
  bool is_terminal_;
  bool has_colour_;
  bool verbose_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace gradcheck::cli
