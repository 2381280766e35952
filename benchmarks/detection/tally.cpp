#include "benchmarks/detection/tally.hpp"

#include <algorithm>
#include <iostream>

#include <gradcheck/core/text.hpp>

namespace gradcheck::benchmark {
namespace {

/// The first thing that did not pass, in one line.
std::string finding_of(const Result& result) {
  for (const PropertyResult& property : result.properties) {
    if (property.verdict != result.verdict || result.verdict <= Verdict::Pass) continue;
    return property.name + ": " +
           (property.faults.empty()
                ? property.message.substr(0, property.message.find('\n'))
                : property.faults[0].tensor + ": " + property.faults[0].description);
  }
  return result.message;
}

void print_case(const std::string& outcome, const std::string& name, const std::string& remark) {
  std::cout << fmt::format("{:<13}{}{}{}\n", outcome, name, remark.empty() ? "" : ": ", remark)
            << std::flush;
}

}  // namespace

Tally::Tally(std::string title, std::vector<std::string> columns)
    : title_(std::move(title)), columns_(std::move(columns)) {}

void Tally::add(const std::string& row, const std::string& column) {
  const auto [counts, is_new] = counts_.try_emplace(row, columns_.size());
  if (is_new) rows_.push_back(row);
  ++counts->second.at(std::ranges::find(columns_, column) - columns_.begin());
}

void Tally::print() const {
  if (rows_.empty()) return;
  std::size_t width = title_.size();
  for (const std::string& row : rows_) width = std::max(width, row.size());
  const auto print_line = [&](const std::string& name, const auto& cells) {
    std::cout << fmt::format("{:<{}}{:>14}\n", name, width, fmt::join(cells, ""));
  };
  std::cout << '\n';
  print_line(title_, columns_);
  std::vector<Index> totals(columns_.size());
  for (const std::string& row : rows_) {
    print_line(row, counts_.at(row));
    std::ranges::transform(totals, counts_.at(row), totals.begin(), std::plus());
  }
  print_line("all", totals);
}

void Score::add_right(const std::string& row, const std::string& name, const Result& result,
                      Verdict expected) {
  const Verdict verdict = result.verdict;
  if (verdict == expected) return right_.add(row, "as expected");
  const std::string outcome = verdict == Verdict::Fail ? "false alarm" : to_string(verdict);
  const bool has_column = verdict == Verdict::Fail || verdict == Verdict::Inconclusive;
  right_.add(row, has_column ? outcome : "other");
  print_case(outcome, name, finding_of(result));
  for (const PropertyResult& property : result.properties) {
    if (!property.reason.empty()) reasons_.add(property.reason, "times");
  }
}

void Score::add_faulty(const std::string& row, const std::string& name, const Result& result,
                       const std::string& remark) {
  if (result.verdict == Verdict::Fail) return faulty_.add(row, "caught");
  const std::string outcome = result.passed() ? "missed" : to_string(result.verdict);
  const bool has_column = result.passed() || result.verdict == Verdict::Inconclusive;
  faulty_.add(row, has_column ? outcome : "other");
  print_case(outcome, name, result.passed() ? remark : finding_of(result));
}

void Score::add_identical(const std::string& row) { faulty_.add(row, "identical"); }

void Score::print() const {
  right_.print();
  faulty_.print();
  reasons_.print();
}

}  // namespace gradcheck::benchmark
