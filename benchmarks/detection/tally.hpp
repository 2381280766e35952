// Counts outcomes, and prints them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <gradcheck/suite/result.hpp>

namespace gradcheck::benchmark {

/// A table of counts. Rows come in the order of their first use.
class Tally {
 public:
  Tally(std::string title, std::vector<std::string> columns);

  void add(const std::string& row, const std::string& column);
  /// With a total. Prints nothing if nothing was counted.
  void print() const;

 private:
  std::string title_;
  std::vector<std::string> columns_;
  std::vector<std::string> rows_;
  std::map<std::string, std::vector<Index>> counts_;
};

/// The verdicts on right kernels, and on faulty ones. Each that is not as it should be is printed
/// at once, by name.
class Score {
 public:
  void add_right(const std::string& row, const std::string& name, const Result& result,
                 Verdict expected = Verdict::Pass);
  /// `remark` is printed with a miss.
  void add_faulty(const std::string& row, const std::string& name, const Result& result,
                  const std::string& remark = "");
  /// For a faulty kernel whose result is the right one's, bit for bit.
  void add_identical(const std::string& row);
  void print() const;

 private:
  Tally right_{"right kernels", {"as expected", "false alarm", "inconclusive", "other"}};
  Tally faulty_{"faulty kernels", {"caught", "missed", "inconclusive", "other", "identical"}};
  Tally reasons_{"reasons, for right kernels that did not pass", {"times"}};
};

}  // namespace gradcheck::benchmark
