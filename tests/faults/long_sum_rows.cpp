// A missing, doubled or unweighted term of a long sum, at a language model's widths.
#include "tests/faults/row.hpp"
#include "tests/faults/shipping.hpp"

namespace gradcheck::testing::faults {
namespace {

using enum SumFault;

struct Family {
  std::string op;
  /// What its long sum runs over.
  std::string over;
  std::vector<Shape> shapes;
  /// For the tests.
  std::vector<Shape> reduced;
  std::vector<SumFault> faults;
};

std::vector<Family> families() {
  const std::vector of_terms{DroppedTail, DroppedRow, DoubledRow};
  const std::vector of_norms{DroppedTail, DroppedRow,   DoubledRow,
                             Unweighted,  WrongDivisor, NeighboursStatistic};
  return {
      {"rms_norm", "a row", {{64, 4608}, {4608}}, {{16, 1920}, {1920}}, of_norms},
      {"rms_norm", "the rows", {{8192, 32}, {32}}, {{2048, 8}, {8}}, of_terms},
      {"layer_norm", "a row", {{64, 7680}, {7680}, {7680}}, {}, of_norms},
      {"layer_norm", "the rows", {{4097, 64}, {64}, {64}}, {}, of_terms},
      {"softmax",
       "a row",
       {{16, 32768}},
       {{8, 2056}},
       {DroppedTail, DroppedRow, DoubledRow, Unweighted, NeighboursStatistic}},
      {"log_softmax",
       "a row",
       {{32, 16416}},
       {},
       {DroppedTail, DroppedRow, DoubledRow, NeighboursStatistic}},
      {"cross_entropy",
       "a row",
       {{15, 32000}, {15}},
       {{7, 2000}, {7}},
       {DroppedTail, DroppedRow, DoubledRow, WrongDivisor, NeighboursStatistic}},
      {"matmul", "the rows", {{16385, 8}, {8, 8}}, {{2049, 4}, {4, 4}}, of_terms},
      {"matmul", "the columns", {{16, 16}, {16, 8200}}, {}, of_terms},
      {"bias", "the rows", {{8192, 64}, {64}}, {{2048, 8}, {8}}, of_terms},
      {"attention",
       "the queries",
       {{4097, 16}, {32, 16}, {32, 16}},
       {{1030, 4}, {6, 4}, {6, 4}},
       {DroppedTail, DroppedRow, DoubledRow, NeighboursStatistic}},
      {"attention",
       "the keys",
       {{64, 16}, {4097, 16}, {4097, 16}},
       {},
       {DroppedTail, DroppedRow, DoubledRow, NeighboursStatistic}},
  };
}

}  // namespace

std::vector<Row> long_sum_rows() {
  std::vector<Row> rows;
  for (const Family& family : families()) {
    for (const bool is_large : {false, true}) {
      if (!is_large && family.reduced.empty()) continue;
      const auto add = [&](const std::string& how, Summation summation,
                           const std::optional<Op>& faulty) {
        rows.push_back(
            {.label = family.op + " summed over " + family.over + how,
             .right = shipping_op(family.op, summation),
             .faulty = faulty,
             .at = {is_large ? family.shapes : family.reduced},
             .dtypes = is_large ? std::vector{DType::F16, DType::BF16} : std::vector{DType::BF16},
             .repeats_right = faulty.has_value(),
             .varies_truth = true,
             .is_large = is_large});
      };
      for (const Summation summation : summations())
        add(", " + to_string(summation), summation, std::nullopt);
      for (const SumFault fault : family.faults)
        add(" with " + to_string(fault), Summation::Tree,
            shipping_op(family.op, Summation::Tree, fault));
    }
  }
  return rows;
}

}  // namespace gradcheck::testing::faults
