#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/engine/plan/long_sums.hpp>
#include <gradcheck/engine/plan/quantised.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

using Judge = std::function<Judgements(Experiment&)>;

Judgements judge_at(const Experiment& first, const CasePoint& point, const Judge& judge) {
  Experiment experiment(point, first.kernels().device(), first.config(), first.budget());
  experiment.run();
  return judge(experiment);
}

Judgements judge_dense(Experiment& experiment) { return experiment.judge_gradients(); }

Judgements judge_dense_and_sparse(Experiment& experiment) {
  Judgements judgements = experiment.judge_gradients();
  if (has_fault(judgements)) return judgements;
  const Judgements of_terms = check_long_sums(experiment);
  if (has_fault(of_terms)) return of_terms;
  append(judgements, of_terms);
  return judgements;
}

// Ends at the first draw that does not pass. Otherwise the second has the first's remarks too.
Judgements judge_at_exact_values(const Experiment& first, const CasePoint& point,
                                 const Judge& judge) {
  Judgements all;
  for (const Doubled doubled : {Doubled::Rows, Doubled::Columns}) {
    const Judgements judgements = judge_at(first, held_exactly(point, doubled), judge);
    if (verdict_of(judgements) > Verdict::Pass) {
      return explained(judgements, Reason::ExactValues,
                       to_string(OpDefinition::of(point.signature.op).arithmetic.value()));
    }
    for (Judgement& judgement : all) judgement.message.clear();
    append(all, judgements);
  }
  return all;
}

CasePoint with_drawn_upstream(CasePoint point) {
  const std::vector<Tensor> drawn = point.draw_upstream(point.random.stream("upstream"));
  for (std::size_t k = 0; k < drawn.size(); ++k) {
    const double size = root_mean_square(point.upstream[k].values());
    const std::vector<double> values = drawn[k].values();
    point.upstream[k] = tabulate(drawn[k].dtype(), drawn[k].shape(), [&](Index i) {
      return point.upstream[k].at(i) == 0 ? 0 : size * values[i];
    });
  }
  point.upstream_is_given = false;
  return point;
}

// A formula, right or wrong, is smooth. Where values are rounded to few levels, the second
// difference over a short line is about as large as that rounding.
bool is_rough(Experiment& first) {
  constexpr double kMove = 0x1p-5;
  const CasePoint& point = first.point();
  const auto gradients_at = [&](double move) {
    const auto moved = [&](const Tensor& tensor, Random random) {
      const std::vector<double> values = tensor.values();
      return tabulate(tensor.dtype(), tensor.shape(),
                      [&](Index i) { return values[i] * (1 + move * random.sign(i)); });
    };
    std::vector<Tensor> inputs = point.inputs;
    std::vector<Tensor> upstream = first.upstream();
    for (const int input : operands_of(point))
      inputs[input] = moved(inputs[input], point.random.stream("rough inputs").stream(input));
    for (Tensor& tensor : upstream) {
      if (is_float(tensor.dtype())) tensor = moved(tensor, point.random.stream("rough upstream"));
    }
    return first.kernels().at(std::move(inputs)).gradients(upstream);
  };
  const std::array sides{gradients_at(kMove), gradients_at(-kMove)};
  const double least = std::max(2 * working_unit_of(point.signature.inputs), kBF16Unit);
  for (std::size_t k = 0; k < point.inputs.size(); ++k) {
    if (!first.check().findings()[k].judgement.fault) continue;
    const std::vector<double> middle = first.gradients()[k].values();
    std::vector<double> bends = sides[0][k].values();
    const std::vector<double> behind = sides[1][k].values();
    for (std::size_t i = 0; i < bends.size(); ++i) bends[i] += behind[i] - 2 * middle[i];
    if (quantile(bends, 0.5) > least * root_mean_square(middle)) return true;
  }
  return false;
}

}  // namespace

Judgements check_quantised(Experiment& first, Judgements coarse) {
  const CasePoint& point = first.point();
  if (OpDefinition::of(point.signature.op).quantised == Quantised::Intermediates) {
    if (point.upstream_is_given && verdict_of(coarse) == Verdict::Pass)
      coarse = judge_at(first, with_drawn_upstream(point), judge_dense);
    if (verdict_of(coarse) == Verdict::Pass) {
      coarse.push_back(
          {Verdict::Pass,
           "intermediate values are quantised, so only a bias or a gross error shows"});
    }
    return coarse;
  }
  Judgements judgements = judge_at_exact_values(first, point, judge_dense_and_sparse);
  if (has_fault(judgements)) return judgements;
  for (Judgement& judgement : coarse) {
    // The exact values make up for a resolution that is too coarse, but for nothing else.
    if (judgement.verdict <= Verdict::Pass || judgement.resolution)
      judgement = {.verdict = Verdict::Skipped, .coarse_resolution = judgement.resolution};
  }
  append(judgements, coarse);
  return judgements;
}

Judgements check_outputs(Experiment& first) {
  Judgements judgements = first.judge_outputs();
  if (has_fault(judgements) ||
      OpDefinition::of(first.point().signature.op).quantised != Quantised::Operands)
    return judgements;
  append(judgements, judge_at_exact_values(first, first.point(), &Experiment::judge_outputs));
  return judgements;
}

std::optional<std::string> fitting_declaration(Experiment& first) {
  struct Family {
    Arithmetic arithmetic;
    const char* names;
  };
  constexpr std::array kFromFinest{Family{Arithmetic::Int8, "int8"},
                                   Family{Arithmetic::FP8, "fp8 or mxfp8"},
                                   Family{Arithmetic::NVFP4, "nvfp4 or mxfp4"}};
  const Op& op = first.point().signature.op;
  if (OpDefinition::of(op).quantised || !is_rough(first)) return std::nullopt;
  for (const Quantised quantised : {Quantised::Operands, Quantised::Intermediates}) {
    for (const auto& [arithmetic, names] : kFromFinest) {
      CasePoint point = first.point();
      point.signature.op = op.with_arithmetic(arithmetic, quantised);
      if (verdict_of(judge_at(first, point, judge_dense)) != Verdict::Pass) continue;
      if (quantised == Quantised::Intermediates) {
        return fmt::format(
            "to {}, and is not exact where that format is; if it rotates its operands or quantises "
            "intermediates, declare that and the arithmetic",
            names);
      }
      if (verdict_of(judge_at_exact_values(first, point, judge_dense)) == Verdict::Pass)
        return fmt::format("its operands; if that is meant, declare the arithmetic {}", names);
    }
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
