// Whether a failure's report names the fault that was planted.
#pragma once

#include "benchmarks/detection/tally.hpp"
#include "tests/support/faults.hpp"

namespace gradcheck::benchmark {

/// Regular expressions for a diagnosis. An empty one matches nothing.
struct Answer {
  /// It names the cause or the place.
  std::string right;
  /// It is true, and leads to neither.
  std::string harmless{};
};

/// Of the failures only. Each diagnosis that is not right is printed at once.
class DiagnosisScore {
 public:
  /// `answer` is for the cause. A place is tested on `errors`, which are those of the first faulty
  /// gradient: it must hold 95% of their squares.
  void add_twin(const std::string& row, const std::string& name, const Result& result,
                const Answer& answer, const testing::Values& errors);
  /// `answer.right` may match any line of the report, if no diagnosis is wrong.
  void add_row(const std::string& row, const std::string& name, const Result& result,
               const Answer& answer);
  void print() const { tally_.print(); }

 private:
  void add(const std::string& row, const std::string& name, const std::string& grade,
           const std::string& said);

  Tally tally_{"diagnoses", {"right", "no help", "wrong"}};
};

/// For a row of tests/faults/.
Answer answer_for(const std::string& label);

}  // namespace gradcheck::benchmark
