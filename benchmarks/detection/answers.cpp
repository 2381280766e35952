// What a report should say of each row of tests/faults/.
#include <regex>

#include "benchmarks/detection/diagnosis_score.hpp"

namespace gradcheck::benchmark {

Answer answer_for(const std::string& label) {
  const std::string tail =
      R"(leaves out the terms|the sum along axis 1 is wrong|from index|from element)";
  const std::string of_rows = "in each row the error|is scaled by a factor of its own";
  // By a part of the label. The first that matches counts.
  const std::vector<std::pair<std::string, Answer>> answers{
      {"a dropped tail|a dropped row", {tail, of_rows}},
      {"a doubled row",
       {"counts twice|the sum along axis 1 is wrong|at index \\d+ of axis 0: scaled by 2",
        of_rows}},
      {"unweighted sum|weight of ones",
       {"the sum along axis 1 is wrong|constant weight is varied", of_rows}},
      {"wrong divisor",
       {"is scaled by 0|^scaled by 0|: scaled by 0|the sum along axis 1 is wrong", of_rows}},
      {"neighbour's statistic",
       {"wrong place on axis 0|from index 1 of axis 0|the sum along axis 1 is wrong", of_rows}},
      {"loses the sign", {"sign is flipped|worst where x is 25"}},
      {"cheaper formula", {"where a"}},
      {"renormalised", {"in each row|sum along"}},
      {"broadcast axis|assigns where|accumulate overwrites|row by row",
       {"overwritten|leaves out the terms .* \\[1:1000\\]", "leaves out the terms"}},
      {"ignores the upstream", {"independent of the upstream"}},
      {"every tie", {"tie|equal values"}},
      {"both bounds|singular matrix|epsilon in the forward|zeroed gradient|y rounds to 1|squares "
       "an x",
       {"all zero|on a kink|worst where x is"}},
      {"overhanging", {R"(from index 2|at \[2\])"}},
      {"masks causally", {"lacks the terms|leaves out the (others|terms)"}},
      {"without conjugating", {"conjugated|imaginary"}},
      {"pads the last tile|masked row's NaN|p y / x|suffix that overflows|hides 0 / 0",
       {"where [qkvx] "}},
      {"cancels near 0", {"rounding errors|worst where x is"}},
      {"summed in bf16", {"rounding errors"}},
      {"batch above 768|stride-0", {"misread|wrong place|with stride-0 upstream"}},
      {"nothing is launched|output is empty", {"never written"}},
      {"without a barrier", {"run to run|on another run"}},
      {"over the upstream|in its input", {"changed"}},
      {"safe in place", {"in place|shares|over "}},
      {"overflows its index", {"from index 128|never written", "all zero"}},
      {"sure label", {"index that labels gives|rounding errors", "each wrong element is zero"}},
      {"no output depends",
       {"no output depends", "independent of the upstream|off by the constant"}},
      {"exponential of a large", {"rounding errors"}},
      {"masked", {"infinite and constant", "wrong place|in each row|sum along"}},
      {"minus infinity", {"infinite and constant", "wrong only"}},
      {"router", {"scaled by 1.1[23]"}},
      {"5% too large", {R"(\[2, :\] are 1.05|scaled by 1.05)"}},
      {"softmax term",
       {"away from the index that labels gives|scaled by 1.1|each wrong element is zero"}},
      {"columns zeroed|lacks its last 16 rows|last row zeroed|last key's", {"from index"}},
      {"16 rows too few", {"leaves out the terms"}},
      {"so few elements", {R"(at \[(7, 0|3, 1)\])", "independent of the upstream"}},
      {"swapped", {"exchanged|from element|from index"}},
  };
  for (const auto& [part, answer] : answers) {
    if (std::regex_search(label, std::regex(part))) return answer;
  }
  return {};
}

}  // namespace gradcheck::benchmark
