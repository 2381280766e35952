// What the engine concludes about one tensor. Private.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/verdict.hpp>
#include <gradcheck/engine/survey.hpp>

namespace gradcheck::detail {

struct KinkedElement {
  Index element;
  double kernel;
  double budget;
};

/// Where an input lies on kinks.
struct Kinks {
  bool any() const { return in_groups || !elements.empty(); }

  /// Those that were found one by one.
  std::vector<KinkedElement> elements{};
  /// Group probes met kinks, so there may be more.
  bool in_groups = false;
  /// Whether an element can be tied with another of the same input.
  bool interact = false;
  Noise noise{};
  /// Those that move no output by themselves, as the middle one of three ties does not, and those
  /// whose value has a kink somewhere in the block.
  std::vector<KinkedElement> possible{};
};

/// The slope of error against truth, whether it is significant or not.
struct Lean {
  double slope;
  double allowed;
};

struct Judgement {
  static Judgement inconclusive(std::string why, std::optional<double> resolution = std::nullopt) {
    return {Verdict::Inconclusive, std::move(why), resolution};
  }
  static Judgement fail(Fault fault) {
    return {.verdict = Verdict::Fail, .fault = std::move(fault)};
  }

  Verdict verdict = Verdict::Inconclusive;
  /// Why it is inconclusive, or else a remark.
  std::string message{};
  std::optional<double> resolution{};
  std::optional<Fault> fault{};
  Kinks kinks{};
  std::optional<Lean> lean{};
  /// See PropertyResult.
  std::optional<double> budget_used{};
  /// The elements of each independent block, if the engine got to find them.
  Index block_size = 0;
};

}  // namespace gradcheck::detail
