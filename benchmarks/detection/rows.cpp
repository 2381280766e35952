// The known faults and the misleading right kernels, at both sizes.
#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "benchmarks/detection/benchmarks.hpp"
#include "benchmarks/detection/diagnosis_score.hpp"
#include "tests/faults/row.hpp"

namespace gradcheck::benchmark {

using namespace testing::faults;

void rows(const Selection& selection, bool prints_reports) {
  const std::vector<std::pair<std::string, std::vector<Row>>> tables{
      {"formulas", formula_rows()},  {"rounding", rounding_rows()},
      {"memory", memory_rows()},     {"misleading", misleading_rows()},
      {"hidden", hidden_rows()},     {"production", production_rows()},
      {"long sums", long_sum_rows()}};
  Score score;
  DiagnosisScore diagnoses;
  Index number = 0;
  for (const auto& [table, rows] : tables) {
    for (const Row& row : rows) {
      const Size size = row.is_large ? Size::Large : Size::Small;
      const auto is_in_label = [&](const std::string& part) {
        return row.label.find(part) != std::string::npos;
      };
      if (!selection.has(size) ||
          (!selection.ops.empty() && std::ranges::none_of(selection.ops, is_in_label)))
        continue;
      for (const Trial& trial : trials_of(row)) {
        if (!selection.has(trial.test_case.dtype()) || !selection.is_in_shard(number++)) continue;
        for (std::uint64_t i = 0; i < selection.seed_count; ++i) {
          const Result result = trial.test_case.with_seed(selection.first_seed + i).run();
          const std::string group = table + ", " + to_string(size);
          const std::string name = trial.name + " seed " + std::to_string(result.seed);
          if (prints_reports)
            std::cout << fmt::format("\n{}, {:.2f} s\n{}\n", name, result.seconds,
                                     to_string(result))
                      << std::flush;
          if (trial.expected == Verdict::Fail) {
            score.add_faulty(group, name, result);
            diagnoses.add_row(group, name, result, answer_for(row.label));
          } else {
            score.add_right(group, name, result, trial.expected);
          }
        }
      }
    }
  }
  score.print();
  diagnoses.print();
}

}  // namespace gradcheck::benchmark
