#include <algorithm>
#include <cmath>

#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/output_check.hpp>
#include <gradcheck/engine/scale.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

constexpr double kShift = 0x1p-18;

class OutputCheck {
 public:
  OutputCheck(Oracle& oracle, double coarsest_unit)
      : oracle_(oracle), coarsest_unit_(coarsest_unit) {}

  /// `first` is the output's position among them all.
  std::optional<Fault> judge(const Slot& slot, Index first, const Tensor& output) {
    const Executor& executor = oracle_.problem().executor;
    const DeviceArray<double> truth = executor.make(output.size());
    executor.backend().copy(truth.data(), oracle_.outputs().data() + first,
                            output.size() * sizeof(double));
    std::optional<ErrorModel> model;
    if (is_float(slot.dtype)) {
      model.emplace(slot.dtype, coarsest_unit_, oracle_.config());
      model->set_scale({.typical = typical_magnitude(truth)});
    }
    const DeviceArray<double> actual = executor.widen({&output, 1});
    const pass::FindUnlike unlike{actual.data(), truth.data(), model ? model->scale().typical : 0,
                                  model ? model->relative_budget() : 0};
    if (executor.reduce(output.size(), unlike).count == 0) return std::nullopt;

    FaultCollector collector(slot.name, slot.shape, "value");
    const std::vector<double> expected = truth.download();
    const Index term_count = terms_per_output(oracle_.problem(), slot);
    for (Index j = 0; j < output.size(); ++j) {
      if (!model) {
        if (output.at(j) != expected[j] && !is_tied(first + j))
          collector.compare(j, output.at(j), expected[j], 0);
      } else if (std::abs(expected[j]) < model->format().largest * 15 / 16) {
        const Estimate value{expected[j], 0, terms(first + j), term_count};
        collector.compare(j, output.at(j), expected[j], model->rule().budget(value, 0).full);
      }
    }
    if (!collector.found_any()) return std::nullopt;
    return collector.fault("over budget");
  }

 private:
  // How far the output moves when the inputs move by a small part of themselves, divided by that.
  double terms(Index output) {
    if (terms_.empty()) {
      const std::vector<double> outputs = oracle_.outputs().download();
      terms_.resize(outputs.size());
      for (Index draw = 0; draw < 6; ++draw) {
        const std::vector<double> moved = oracle_.shifted(kShift, draw)->outputs().download();
        for (std::size_t j = 0; j < moved.size(); ++j)
          terms_[j] = std::max(terms_[j], std::abs(moved[j] - outputs[j]) / kShift);
      }
    }
    return terms_[output];
  }

  // An index that is another at a nearby point, as that of a tied maximum is, has no one value.
  bool is_tied(Index output) {
    if (is_tied_.empty()) {
      const std::vector<double> outputs = oracle_.outputs().download();
      is_tied_.resize(outputs.size());
      for (Index draw = 0; draw < 24; ++draw) {
        const Problem& problem = oracle_.problem();
        const std::vector<double> moved =
            Evaluator::in_double(nearby_point(problem, kShift, draw), problem, oracle_.budget())
                ->outputs()
                .download();
        for (std::size_t j = 0; j < moved.size(); ++j)
          is_tied_[j] = is_tied_[j] || moved[j] != outputs[j];
      }
    }
    return is_tied_[output];
  }

  Oracle& oracle_;
  double coarsest_unit_;
  std::vector<double> terms_;
  std::vector<bool> is_tied_;
};

}  // namespace

std::vector<Fault> check_outputs(Oracle& oracle, const std::vector<Tensor>& outputs,
                                 double coarsest_unit) {
  OutputCheck check(oracle, coarsest_unit);
  std::vector<Fault> faults;
  Index first = 0;
  for (std::size_t k = 0; k < outputs.size(); first += outputs[k].size(), ++k) {
    if (outputs[k].size() == 0) continue;
    if (auto fault = check.judge(oracle.problem().outputs[k], first, outputs[k]))
      faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace gradcheck::detail
