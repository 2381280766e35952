#include <algorithm>
#include <cmath>

#include <gradcheck/engine/noise/scale.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// Per block: the size of an element's terms.
std::vector<double> terms_per_block(const Variable& x, const Survey& survey, const Blocks& blocks) {
  // An element that is masked by a huge value moves far, to no effect.
  const double longest = blocks.size() > 1 ? 16 * survey.spacing * x.coordinates.typical : HUGE_VAL;
  const SurveyLines& lines = survey.lines;
  const std::vector<pass::Sum> changes =
      blocks.sum_outputs(pass::SumClearChanges{lines.change.data(), survey.noise.per_output.data(),
                                               lines.count, survey.noise.per_output.size()});
  const std::vector<pass::Sum> lengths =
      blocks.sum_elements(pass::SumMoves{lines.moves.data(), longest, lines.count, x.size()});
  std::vector<double> terms(blocks.count());
  for (Index block = 0; block < blocks.count(); ++block)
    terms[block] = std::sqrt(changes[block].value / lengths[block].value);
  return terms;
}

// The truth gives the size. The kernel only tells how heavy the tails are, which one sum per block
// cannot.
double guess_typical(const std::vector<double>& terms, const DeviceArray<double>& kernel) {
  const double from_truth = typical_magnitude(terms);
  const double from_kernel = typical_magnitude(kernel);
  if (from_kernel == 0) return from_truth;
  const double tail_ratio = from_kernel / root_mean_square(kernel);
  return std::min(from_truth, std::max(from_kernel, root_mean_square(terms) * tail_ratio));
}

// Kernels often compute the gradient from the rounded output, as in 1 - y * y for tanh.
DeviceArray<double> output_rounding(Oracle& oracle, const Variable& x, const Survey& survey) {
  DeviceArray<double> rounding;
  if (survey.is_linear() || survey.is_straight) return rounding;
  // The length over which the gradient changes. Where it barely does, as in log-softmax, the
  // output's rounding barely reaches it.
  const double length = std::max({1.0, x.coordinates.typical / std::max(1.0, survey.condition),
                                  2 * x.coordinates.typical / survey.condition_bound});
  const Problem& problem = oracle.problem();
  Index first = 0;
  for (const Slot& output : problem.outputs) {
    if (output.shape == x.shape && is_float(output.dtype)) {
      if (rounding.size() == 0) rounding = problem.executor.zeros(x.size());
      problem.executor.for_each(
          x.size(), pass::RaiseOutputRounding{
                        problem.upstream.data() + first, oracle.outputs().data() + first,
                        float_format(output.dtype).smallest_normal, length, rounding.data()});
    }
    first += output.shape.size();
  }
  return rounding;
}

// A reduced output hides the sums behind a gradient: a normaliser along an axis of the block, or
// the elements of a larger input that this one is broadcast against.
Index hidden_term_count(const Problem& problem, const Variable& x, const Blocks& blocks) {
  Index count = blocks.longest_axis();
  for (const Variable& other : problem.inputs) count = std::max(count, other.size() / x.size());
  return count;
}

}  // namespace

TensorScale guess_scale(Oracle& oracle, int input, const Survey& survey, const Blocks& blocks,
                        const DeviceArray<double>& kernel) {
  const Variable& x = oracle.problem().inputs[input];
  const std::vector<double> terms = terms_per_block(x, survey, blocks);
  double typical = guess_typical(terms, kernel);
  if (typical == 0) {
    const double claimed = typical_magnitude(kernel);
    typical = std::min(scale_of_zero_gradient(oracle, input), claimed > 0 ? claimed : HUGE_VAL);
  }
  return {typical, root_mean_square(terms), survey.condition,
          survey.is_linear() ? 1 : hidden_term_count(oracle.problem(), x, blocks),
          output_rounding(oracle, x, survey)};
}

double scale_of_zero_gradient(Oracle& oracle, int input) {
  const double gain =
      typical_magnitude(oracle.outputs()) / oracle.problem().inputs[input].coordinates.typical;
  return typical_magnitude(oracle.problem().upstream) * (gain > 0 ? std::min(gain, 1.0) : 1);
}

Index terms_per_output(const Problem& problem, const Slot& output) {
  Index count = 1;
  for (const Variable& input : problem.inputs) {
    count = std::max(count, input.size() / output.shape.size());
    for (const Index extent : input.shape.extents()) count = std::max(count, extent);
  }
  return count;
}

}  // namespace gradcheck::detail
