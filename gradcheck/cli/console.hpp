// Prints results as they come. Colour and the progress bar appear on a terminal only.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include <gradcheck/report/report.hpp>

namespace gradcheck::cli {

class Console {
 public:
  Console(std::FILE* out, bool verbose);

  /// Stays until the next text.
  void show_progress(double share, const std::string& label);
  /// With its control characters spelt out.
  void show_text(const std::string& text);
  void show_result(const Result& result);
  void show_totals(const detail::Report& report);
  void show_changes(const std::vector<detail::CaseChange>& changes);

 private:
  std::string painted(const std::string& text, Verdict verdict) const;
  /// For text that may be painted, and holds no other control character.
  void show_painted(const std::string& text);

  std::FILE* out_;
  bool is_terminal_;
  bool has_colour_;
  bool verbose_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace gradcheck::cli
