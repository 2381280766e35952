#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/formulas.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>

namespace gradcheck::detail {
namespace {

using SliceOf = std::function<Index(Index element)>;

double truth_of(const Known& known) { return known.truth; }
double one(const Known&) { return 1; }

Prediction value_of(const Feature& feature) {
  return [&feature](const Known& known) { return feature.at(known.element); };
}

// Three standard errors of a fitted factor, if each element is rounded by a quarter of its budget.
double uncertainty_of_factor(const Knowns& known) {
  double square = 0;
  for (const Known& each : known) square += std::pow(each.truth / each.allowed, 2);
  return 0.75 / std::sqrt(std::min(square, 64 * square / static_cast<double>(known.size())));
}

// Per slice, the multiple of `basis` that its error is. Nothing unless they explain the error.
std::optional<std::map<Index, double>> fit_by_slice(const Knowns& known, const SliceOf& slice_of,
                                                    const Prediction& basis) {
  std::unordered_map<Index, Knowns> slices;
  for (const Known& each : known) slices[slice_of(each.element)].push_back(each);
  std::map<Index, double> multiples;
  Knowns tested;
  for (const auto& [slice, members] : slices) {
    if (members.size() < 3) continue;
    tested.insert(tested.end(), members.begin(), members.end());
    if (std::ranges::any_of(members, &Known::is_wrong))
      multiples[slice] = fit_multiple(members, basis).value_or(0);
  }
  const auto predict = [&](const Known& each) {
    const auto found = multiples.find(slice_of(each.element));
    return found == multiples.end() ? 0 : found->second * basis(each);
  };
  const bool holds = 2 * std::ranges::count_if(tested, &Known::is_wrong) >
                         std::ranges::count_if(known, &Known::is_wrong) &&
                     explains(tested, predict, {std::ssize(multiples), 16});
  return holds ? std::optional(multiples) : std::nullopt;
}

// Whether the error, as a multiple of `basis`, is that of the elements with the nearest values.
bool follows_value(Knowns known, const Feature& feature, const Prediction& basis) {
  constexpr Index kFewest = 24;
  constexpr Index kNeighbours = 2;
  if (count_distinct(those_of(known, &Known::is_wrong), value_of(feature)) < kFewest / 2)
    return false;
  std::ranges::sort(known, {}, value_of(feature));
  std::unordered_map<Index, double> predicted;
  Knowns inner;
  for (Index k = kNeighbours; k + kNeighbours < std::ssize(known); ++k) {
    Knowns near(known.begin() + k - kNeighbours, known.begin() + k + kNeighbours + 1);
    near.erase(near.begin() + kNeighbours);
    predicted[known[k].element] = fit_multiple(near, basis).value_or(0) * basis(known[k]);
    inner.push_back(known[k]);
  }
  const auto predict = [&](const Known& each) { return predicted.at(each.element); };
  // A constant is a function of every input.
  const double constant = fit_multiple(inner, basis).value_or(0);
  return explains(
             inner, predict,
             {.parameters = kFewest / 2, .alternatives = 16, .slack = 0.25, .outliers = 0.25}) &&
         4 * squares_left(inner, predict) <
             squares_left(inner, [&](const Known& each) { return constant * basis(each); });
}

}  // namespace

std::string describe_factor(const Signature& signature, double factor, double uncertainty) {
  std::set<Index> extents;
  for (const Slot& slot : signature.inputs) {
    extents.insert(slot.shape.extents().begin(), slot.shape.extents().end());
    extents.insert(slot.shape.size());
  }
  std::string text = format_factor(factor - 1);
  // Otherwise a round number, such as 1.001, would pass for a ratio of extents.
  uncertainty = std::min(uncertainty, std::min(std::abs(factor - 1), std::abs(factor)) / 128);
  for (const Index extent : extents) {
    if (extent < 5) continue;
    const auto n = static_cast<double>(extent);
    const std::vector<std::pair<double, std::string>> forms{
        {1 / n, fmt::format("1/{}", extent)},
        {std::sqrt(n), fmt::format("sqrt({})", extent)},
        {1 / std::sqrt(n), fmt::format("1/sqrt({})", extent)},
        {n / (n - 1), fmt::format("{}/{}", extent, extent - 1)},
        {(n - 1) / n, fmt::format("{}/{}", extent - 1, extent)}};
    for (const auto& [value, form] : forms) {
      if (std::abs(factor - value) <= uncertainty)
        return fmt::format("{}, which is {}", text, form);
    }
  }
  return text;
}

std::optional<Diagnosis> as_one_change(const Evidence& evidence, const Knowns& known) {
  const Signature& signature = evidence.failed().signature;
  const auto conjugated = [](const Known& each) {
    return each.element % 2 == 1 ? -2 * each.truth : 0;
  };
  if (signature.inputs[evidence.failed().input].is_complex && explains(known, conjugated))
    return Diagnosis{Pattern::WrongFromIndex,
                     "wrong only in the imaginary parts: it is conjugated"};
  if (explains(known, [](const Known& each) { return -2 * each.truth; }))
    return Diagnosis{Pattern::SignFlipped, "the sign is flipped"};
  if (const std::optional<double> factor = fit_factor(known))
    return Diagnosis{Pattern::Scaled, "scaled by " + describe_factor(signature, *factor,
                                                                     uncertainty_of_factor(known))};
  if (count_distinct(known, truth_of) < 3) return std::nullopt;
  if (const auto offset = fit_multiple(known, one);
      offset && explains(known, [&](const Known&) { return *offset; }, {1}))
    return Diagnosis{Pattern::Offset, fmt::format("off by the constant {:.3g}", *offset)};
  for (const Feature& feature : evidence.features()) {
    if (feature.kind != Feature::Kind::Upstream) continue;
    if (const auto offset = fit_multiple(known, value_of(feature));
        offset &&
        explains(known, [&](const Known& each) { return *offset * feature.at(each.element); }, {1}))
      return Diagnosis{Pattern::Offset,
                       fmt::format("off by {:.3g} times {}", *offset, feature.name)};
  }
  return std::nullopt;
}

std::optional<Diagnosis> as_bias(const Knowns& known) {
  const std::optional<double> slope = fit_multiple(known, truth_of);
  if (!slope) return std::nullopt;
  const double before = squares_left(known, [](const Known&) { return 0; });
  const double after = squares_left(known, [&](const Known& each) { return *slope * each.truth; });
  const auto count = static_cast<double>(known.size());
  if (count < 16 || after >= before / 2 ||
      after > count * kDeviationPerBudget * kDeviationPerBudget)
    return std::nullopt;
  return Diagnosis{Pattern::Scaled, fmt::format("scaled by {}, as far as rounding lets one tell",
                                                format_factor(*slope))};
}

std::optional<Diagnosis> as_mostly_one_change(const Evidence& evidence, const Knowns& known) {
  const auto fit = [&](const Prediction& basis) {
    const std::optional<double> multiple = fit_multiple(known, basis);
    const bool holds =
        multiple && explains(known, [&](const Known& each) { return *multiple * basis(each); },
                             {.parameters = 8, .slack = 0.25, .outliers = 0.25});
    return holds ? multiple : std::nullopt;
  };
  for (const Feature& feature : evidence.features()) {
    if (feature.kind != Feature::Kind::Upstream) continue;
    if (const auto offset = fit(value_of(feature)))
      return Diagnosis{Pattern::Offset,
                       fmt::format("off by roughly {:.2g} times {}", *offset, feature.name)};
  }
  if (const auto slope = fit(truth_of); slope && std::abs(1 + *slope) > 0.25)
    return Diagnosis{Pattern::Scaled, fmt::format("scaled by roughly {}, but not by one factor",
                                                  format_factor(*slope))};
  return std::nullopt;
}

std::optional<Diagnosis> as_wrong_factor(const Evidence& evidence, const Knowns& known) {
  const Claim claim{.alternatives = 2.0 * static_cast<double>(evidence.features().size()),
                    .outliers = 0.05};
  const Knowns wrong = some_of(those_of(known, &Known::is_wrong), 64);
  for (const Feature& feature : evidence.features()) {
    if (feature.kind == Feature::Kind::Integers || count_distinct(wrong, value_of(feature)) < 3)
      continue;
    // A small factor magnifies the truth's own error.
    const auto without = [&](const Known& each) {
      const double factor = feature.at(each.element);
      return factor == 0 ? each.error() : each.truth / factor - each.truth;
    };
    const auto with = [&](const Known& each) {
      return each.truth * (feature.at(each.element) - 1);
    };
    const Knowns told =
        those_of(known, [&](const Known& each) { return feature.at(each.element) != 0; });
    if (explains(told, without, claim))
      return Diagnosis{Pattern::WrongFactor, "not multiplied by " + feature.name};
    if (explains(known, with, claim))
      return Diagnosis{
          Pattern::WrongFactor,
          fmt::format("multiplied by {} once too often, or not divided by it", feature.name)};
  }
  return std::nullopt;
}

std::optional<Diagnosis> as_slice_factor(const Evidence& evidence, const Knowns& known) {
  const Shape& shape = evidence.shape();
  if (shape.rank() < 2) return std::nullopt;
  const auto test = [&](const std::string& slice_name,
                        const SliceOf& slice_of) -> std::optional<Diagnosis> {
    const auto slopes = fit_by_slice(known, slice_of, truth_of);
    const auto is_a_factor = [](const auto& entry) {
      return std::abs(1 + entry.second) > 1.0 / 16;
    };
    if (!slopes || std::ranges::count_if(*slopes, is_a_factor) < 2) return std::nullopt;
    std::vector<std::string> examples;
    for (const auto& [slice, slope] : *slopes) {
      if (examples.size() < 3)
        examples.push_back(fmt::format("{} at {}", format_factor(slope), slice));
    }
    return Diagnosis{Pattern::SliceFactor,
                     fmt::format("each {} is scaled by a factor of its own: {}{}", slice_name,
                                 join(examples, ", "), slopes->size() > 3 ? ", ..." : "")};
  };
  const std::vector<Index> strides = shape.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (auto diagnosis = test("index of " + evidence.name_axis(axis),
                              [&](Index i) { return i / strides[axis] % shape[axis]; }))
      return diagnosis;
  }
  return shape.rank() > 2 ? test("row", [&](Index i) { return i / shape[-1]; }) : std::nullopt;
}

std::optional<Diagnosis> as_row_term(const Evidence& evidence, const Knowns& known) {
  const Shape& shape = evidence.shape();
  if (shape.rank() == 0) return std::nullopt;
  const auto fits = [&](const Prediction& basis) {
    return fit_by_slice(known, [&](Index i) { return i / shape[-1]; }, basis).has_value();
  };
  if (fits(one)) return Diagnosis{Pattern::RowSum, "in each row the error is one number"};
  for (const Feature& feature : evidence.features()) {
    if (feature.kind != Feature::Kind::Integers && fits(value_of(feature)))
      return Diagnosis{Pattern::RowSum, "in each row the error is a multiple of " + feature.name};
  }
  return std::nullopt;
}

std::optional<Diagnosis> as_function_of_input(const Evidence& evidence, const Knowns& known,
                                              const Feature*& feature) {
  const Knowns some = some_of(known, 2048);
  std::vector<Prediction> bases{truth_of};
  for (const Feature& upstream : evidence.features()) {
    if (upstream.kind == Feature::Kind::Upstream) bases.push_back(value_of(upstream));
  }
  for (const Feature& each : evidence.features()) {
    const auto fits = [&](const Prediction& basis) { return follows_value(some, each, basis); };
    if (each.kind != Feature::Kind::Input || !each.is_elementwise ||
        std::ranges::none_of(bases, fits))
      continue;
    feature = &each;
    Knowns sorted = those_of(some, [](const Known& k) { return k.is_wrong() && k.is_clear(); });
    std::ranges::sort(sorted, {}, value_of(each));
    std::string text = fmt::format("the slope is off by a function of {} alone", each.name);
    if (sorted.size() < 3) return Diagnosis{Pattern::FunctionOfInput, text};
    std::vector<std::string> examples;
    for (const std::size_t tenths : {1, 5, 9}) {
      const Known& example = sorted[tenths * sorted.size() / 10];
      examples.push_back(fmt::format("{} at {:.3g}", format_factor(example.error() / example.truth),
                                     each.at(example.element)));
    }
    return Diagnosis{Pattern::FunctionOfInput,
                     fmt::format("{}: kernel / truth is {}", text, join(examples, ", "))};
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
