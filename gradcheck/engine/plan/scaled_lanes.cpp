#include <algorithm>
#include <cmath>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/plan/scaled_lanes.hpp>
#include <gradcheck/engine/plan/sparse_upstream.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

// Noise gives all but two of this many elements one factor about once in 10^7.
constexpr Index kLaneSample = 16;
constexpr Index kMostTried = 3;

/// A row along the last axis, or a column across it.
struct Lane {
  auto operator<=>(const Lane&) const = default;

  Index first;
  Index stride;
  Index length;
};

bool has_lanes(const LaneSetting& setting) {
  return setting.model.rule().is_narrow() && !setting.model.rule().is_fixed &&
         setting.shape.rank() >= 2;
}

class LaneTest {
 public:
  // With a sparse upstream gradient, a lane is one term, and shares all its roundings.
  explicit LaneTest(const LaneSetting& setting)
      : setting_(setting),
        rule_(setting.model.rule()),
        model_(setting.model.tightened(
            setting.is_sparse ? 1 : kPolicy.lane_budget / kPolicy.narrow_budget)),
        limit_(model_.relative_budget()) {
    model_.set_typical(rule_.lost_in_accumulator());
  }

  /// It holds each element to its own size.
  ErrorModel& strict_model() { return model_; }

  /// The lanes in which most of the known elements are off the same way, the likeliest first.
  std::vector<Lane> nominate(const std::vector<Measured>& known) const {
    // Per lane: the elements that are too large less those that are too small, and the right ones.
    std::map<Lane, std::pair<Index, Index>> votes;
    for (const Measured& measured : known) {
      const double error = relative_error(measured).value_or(0);
      if (std::abs(error) <= limit_) continue;
      for (const Lane& lane : lanes_through(measured.element)) {
        if (lane.length >= kLaneSample) votes[lane].first += error > 0 ? 1 : -1;
      }
    }
    if (votes.empty()) return {};
    for (const Measured& measured : known) {
      if (std::abs(relative_error(measured).value_or(HUGE_VAL)) > limit_) continue;
      for (const Lane& lane : lanes_through(measured.element)) {
        if (const auto found = votes.find(lane); found != votes.end()) ++found->second.second;
      }
    }
    const auto score = [&](const Lane& lane) {
      const auto [one_way, right] = votes[lane];
      return std::abs(one_way) - right;
    };
    std::vector<Lane> lanes;
    for (const auto& each : votes) {
      if (score(each.first) > 0) lanes.push_back(each.first);
    }
    std::ranges::sort(lanes, {}, [&](const Lane& lane) { return std::pair(-score(lane), lane); });
    lanes.resize(std::min(std::ssize(lanes), kMostTried));
    return lanes;
  }

  /// Elements that share a factor. It stops with none as soon as they do not.
  std::vector<Measured> sample_if_scaled(const Lane& lane, const MeasureElements& measure) const {
    const std::vector<Index> order = setting_.random.stream("lanes").permutation(lane.length);
    std::vector<Measured> sample;
    std::vector<double> errors;
    for (Index next = 0; std::ssize(sample) < kLaneSample;) {
      if (next >= std::min(lane.length, 2 * kLaneSample)) return {};
      std::vector<Index> elements;
      for (; next < lane.length && elements.size() < 4; ++next)
        elements.push_back(lane.first + order[next] * lane.stride);
      for (const Measured& measured : measure(elements)) {
        if (const std::optional<double> error = relative_error(measured)) {
          sample.push_back(measured);
          errors.push_back(*error);
        }
      }
      if (errors.size() >= 3 && !shared_error(errors)) return {};
    }
    return sample;
  }

  std::string describe(const Lane& lane, const std::vector<Measured>& sample) const {
    std::vector<double> errors(sample.size());
    std::ranges::transform(sample, errors.begin(),
                           [&](const Measured& each) { return relative_error(each).value_or(0); });
    return fmt::format("the elements [{}] are {}", name_of(lane),
                       describe_slope(shared_error(errors).value_or(0), limit_));
  }

 private:
  std::array<Lane, 2> lanes_through(Index element) const {
    const Index width = setting_.shape[-1];
    return {{{element - element % width, 1, width},
             {element % width, width, setting_.shape.size() / width}}};
  }

  std::string name_of(const Lane& lane) const {
    std::vector<Index> coordinates = setting_.shape.coordinates(lane.first);
    if (lane.stride > 1) return fmt::format("..., {}", coordinates.back());
    coordinates.pop_back();
    return join(coordinates, ", ") + ", :";
  }

  // Nothing for an element that is what is left of larger terms, or is not known well enough.
  std::optional<double> relative_error(const Measured& measured) const {
    const Estimate& truth = measured.truth;
    const double size = std::abs(truth.value);
    const double error = measured.kernel - truth.value;
    if (truth.kink || !(2 * truth.error < std::max(limit_ * size, std::abs(error))) ||
        size < std::max({truth.terms / 4, rule_.smallest_normal, rule_.lost_in_accumulator()}))
      return std::nullopt;
    return error / truth.value;
  }

  std::optional<double> shared_error(std::vector<double> errors) const {
    std::ranges::sort(errors);
    const double median = errors[errors.size() / 2];
    const auto strays = [&](double error) {
      return std::abs(error - median) > std::abs(median) / 2;
    };
    if (std::abs(median) <= limit_ || std::ranges::count_if(errors, strays) > 2)
      return std::nullopt;
    return median;
  }

  LaneSetting setting_;
  const BudgetRule& rule_;
  ErrorModel model_;
  /// The relative error that this allows.
  double limit_;
};

}  // namespace

std::vector<Measured> sample_rows(const Subject& subject) {
  constexpr Index kRows = 32;
  const Shape& shape = subject.variable.shape;
  if (shape.rank() < 2 || subject.blocks.size() <= shape[-1] || subject.is_coarse()) return {};
  const Random random = subject.random.stream("rows");
  std::vector<Index> elements = places_by_risk(shape.size() / shape[-1], kRows, random);
  for (Index k = 0; k < std::ssize(elements); ++k)
    elements[k] = elements[k] * shape[-1] + random.below(shape[-1], k);
  return measure_elements(subject, elements, subject.accuracy());
}

bool has_scaled_lane(const LaneSetting& setting, const std::vector<Measured>& known,
                     const MeasureElements& measure) {
  if (!has_lanes(setting)) return false;
  const LaneTest test(setting);
  return std::ranges::any_of(test.nominate(known), [&](const Lane& lane) {
    return !test.sample_if_scaled(lane, measure).empty();
  });
}

std::optional<ScaledLane> find_scaled_lane(const Subject& subject, const Screening& screening) {
  const LaneSetting setting{subject.model, subject.variable.shape, subject.is_sparse(),
                            subject.random};
  // Equal elements of an elementwise op round alike.
  if (!has_lanes(setting) || subject.is_coarse() || subject.blocks.size() == 1) return std::nullopt;
  LaneTest test(setting);
  const Subject strict = subject.with_model(test.strict_model());
  const auto measure = [&](const std::vector<Index>& elements) {
    return measure_elements(strict, elements, strict.accuracy());
  };
  for (const Lane& lane : test.nominate(screening.elements)) {
    std::vector<Measured> sample = test.sample_if_scaled(lane, measure);
    if (sample.empty()) continue;
    std::string description = test.describe(lane, sample);
    // Of the output's rounding, only what was measured counts: it does not keep to one factor.
    for (Measured& measured : sample) measured.output_rounding = 0;
    std::vector<WrongElement> confirmed = settle(strict, sample).confirmed;
    if (!confirmed.empty()) return ScaledLane{std::move(description), std::move(confirmed)};
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
