#include <algorithm>
#include <bit>
#include <numeric>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/conditions.hpp>

namespace gradcheck::detail {
namespace {

using Kind = Key::Kind;

constexpr std::size_t kMostMembers = 4;
constexpr Index kLongestTile = 4096;

void add_residues(std::vector<Key>& keys, const Key& index, const Knowns& wrong) {
  std::set<Index> periods;
  for (Index tile = 2; tile <= kLongestTile; tile *= 2) periods.insert(tile);
  Index divisor = 0;
  for (const Known& each : wrong)
    divisor =
        std::gcd(divisor, static_cast<Index>(index.of(each.element) - index.of(wrong[0].element)));
  if (wrong.size() > 3) periods.insert(divisor);
  for (const Index period : periods) {
    if (period < 2 || 2 * period > index.extent) continue;
    const auto residue = [period, of = index.of](Index i) {
      return static_cast<double>(static_cast<Index>(of(i)) % period);
    };
    keys.push_back(
        {Kind::Residue,
         index.kind == Kind::Axis ? "the index of " + index.name : "the row-major position",
         residue, period});
  }
}

// The number with the fewest digits from `from` to `to`.
double roundest(double from, double to) {
  if (from <= 0 && to >= 0) return 0;
  const double largest = std::max(-from, to);
  for (int digits = 0; digits < 17 && std::isfinite(largest); ++digits) {
    const double unit = std::pow(10, std::ceil(std::log10(largest)) - digits);
    const double number = unit * std::round(std::midpoint(from, to) / unit);
    if (number >= from && number <= to) return number;
  }
  return from;
}

std::string text_of_values(const Condition& condition) {
  const std::string& name = condition.key->name;
  const bool has_low = std::isfinite(condition.below);
  const bool has_high = std::isfinite(condition.above);
  if (condition.low == condition.high && (has_low == has_high || condition.low == 0 ||
                                          condition.key->feature->kind == Feature::Kind::Integers))
    return fmt::format("where {} is {:.6g}", name, condition.low);
  const double low = has_low ? roundest(condition.below, condition.low) : 0;
  const double high = has_high ? roundest(condition.high, condition.above) : 0;
  const char* const up_to = high == condition.high ? "<=" : "<";
  if (!has_high)
    return fmt::format("where {} {} {:.6g}", name, low == condition.low ? ">=" : ">", low);
  if (!has_low) return fmt::format("where {} {} {:.6g}", name, up_to, high);
  return fmt::format("where {:.6g} {} {} {} {:.6g}", low, low == condition.low ? "<=" : "<", name,
                     up_to, high);
}

std::string text_of_diagonal(const Condition& condition) {
  if (condition.low == 0 && condition.high == 0) return "on the diagonal of the last two axes";
  const std::string name = "the last index less the one before";
  if (!std::isfinite(condition.above))
    return fmt::format("where {} is {} or more", name, condition.low);
  if (!std::isfinite(condition.below))
    return fmt::format("where {} is {} or less", name, condition.high);
  return fmt::format("where {} is from {} to {}", name, condition.low, condition.high);
}

}  // namespace

std::vector<Key> keys_of(const Evidence& evidence, const Knowns& wrong) {
  const Shape& shape = evidence.shape();
  const std::vector<Index> strides = shape.strides();
  std::vector<Key> keys;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto index = [stride = strides[axis], extent = shape[axis]](Index i) {
      return static_cast<double>(i / stride % extent);
    };
    if (shape[axis] > 1) keys.push_back({Kind::Axis, evidence.name_axis(axis), index, shape[axis]});
  }
  if (keys.size() > 1)
    keys.push_back(
        {Kind::Position, "", [](Index i) { return static_cast<double>(i); }, shape.size()});
  for (const Key& index : std::vector(keys)) add_residues(keys, index, wrong);
  // In a long, thin matrix a diagonal is hardly more than a column.
  if (shape.rank() >= 2 && shape[-1] <= 8 * shape[-2] && shape[-2] <= 8 * shape[-1]) {
    const auto diagonal = [rows = shape[-2], columns = shape[-1]](Index i) {
      return static_cast<double>(i % columns - i / columns % rows);
    };
    keys.push_back({Kind::Diagonal, "", diagonal});
  }
  for (const Feature& feature : evidence.features()) {
    if (feature.kind == Feature::Kind::Output) continue;
    keys.push_back({Kind::Value, feature.name, feature.at, 0, &feature});
    if (feature.kind != Feature::Kind::Integers) {
      const auto magnitude = [&feature](Index i) { return std::abs(feature.at(i)); };
      keys.push_back({Kind::Value, "|" + feature.name + "|", magnitude, 0, &feature});
    } else if (!feature.is_elementwise) {
      const auto is_label = [&feature, columns = shape[-1]](Index i) {
        return feature.at(i) == static_cast<double>(i % columns) ? 1.0 : 0.0;
      };
      keys.push_back({Kind::Label, feature.name, is_label, 2});
      for (int axis = 1; axis < shape.rank(); ++axis) {
        const auto side = [&feature, stride = strides[axis], extent = shape[axis]](Index i) {
          return std::clamp(static_cast<double>(i / stride % extent) - feature.at(i), -1.0, 1.0);
        };
        keys.push_back({Kind::Length, evidence.name_axis(axis), side, 0, &feature});
      }
    }
  }
  return keys;
}

bool Condition::has(Index element) const {
  const double value = key->of(element);
  if (!members.empty()) return members.contains(value);
  return (value >= low || std::isinf(below)) && (value <= high || std::isinf(above));
}

bool Condition::is_in_gap(Index element) const {
  const double value = key->of(element);
  if (!members.empty())
    return !members.contains(value) && (members.contains(value - 1) || members.contains(value + 1));
  // Two digits of a threshold are enough.
  const auto is_wide = [&](double from, double to) {
    return key->is_index() || !(to - from <= std::max(std::abs(from), std::abs(to)) / 64) ||
           std::isinf(to - from);
  };
  return (value > below && value < low && is_wide(below, low)) ||
         (value > high && value < above && is_wide(high, above));
}

Index Condition::parameter_count() const {
  if (!members.empty()) return std::ssize(members);
  if (key->kind == Kind::Label) return 0;
  if (key->kind == Kind::Residue && low == high) return 1;
  if (low == high && key->is_index()) return std::isinf(below) || std::isinf(above) ? 0 : 1;
  return (std::isinf(below) ? 0 : 1) + (std::isinf(above) ? 0 : 1);
}

Pattern Condition::pattern() const {
  if (key->kind == Kind::Value) return Pattern::InputRange;
  if (key->kind == Kind::Residue) return Pattern::Periodic;
  const bool is_tail = (key->kind == Kind::Axis || key->kind == Kind::Position) &&
                       members.empty() && std::isinf(above);
  return is_tail ? Pattern::WrongFromIndex : Pattern::Region;
}

std::string Condition::text(const Shape& shape) const {
  const auto first = static_cast<Index>(std::isinf(below) || !key->is_index() ? 0 : low);
  const Index last =
      std::isinf(above) || !key->is_index() ? key->extent - 1 : static_cast<Index>(high);
  const auto element = [&](Index i) { return "[" + join(shape.coordinates(i), ", ") + "]"; };
  switch (key->kind) {
    case Kind::Axis:
      if (key->name == "the two parts")
        return first == 0 ? "in the real parts" : "in the imaginary parts";
      if (!members.empty())
        return fmt::format("at indices {} of {}", join(members, ", "), key->name);
      if (std::isinf(above)) return fmt::format("from index {} of {}", first, key->name);
      if (first == last) return fmt::format("at index {} of {}", first, key->name);
      return fmt::format("at indices {} to {} of {}", first, last, key->name);
    case Kind::Position:
      return fmt::format("from element {} {}", element(first),
                         std::isinf(above) ? "on" : "to " + element(last));
    case Kind::Residue:
      return fmt::format("where {} modulo {} is {}", key->name, key->extent,
                         !members.empty() ? join(members, " or ")
                         : first == last  ? std::to_string(first)
                                          : fmt::format("from {} to {}", first, last));
    case Kind::Diagonal:
      return text_of_diagonal(*this);
    case Kind::Label:
      return fmt::format("{} the index that {} gives", first == 1 ? "at" : "away from", key->name);
    case Kind::Length:
      return fmt::format("where the index of {} is {} {}", key->name,
                         low > 0       ? "above"
                         : high < 0    ? "below"
                         : low == high ? "equal to"
                         : low == 0    ? "at least"
                                       : "at most",
                         key->feature->name);
    case Kind::Value:
      break;
  }
  return text_of_values(*this);
}

std::vector<Condition> conditions_on(const Key& key, const Knowns& wrong, const Knowns& right) {
  Condition range{&key, HUGE_VAL, -HUGE_VAL};
  std::set<double> members;
  for (const Known& each : wrong) {
    const double value = key.of(each.element);
    if (std::isnan(value)) return {};
    range.low = std::min(range.low, value);
    range.high = std::max(range.high, value);
    if (members.size() <= kMostMembers) members.insert(value);
  }
  for (const Known& each : right) {
    const double value = key.of(each.element);
    if (value < range.low) range.below = std::max(range.below, value);
    if (value > range.high) range.above = std::min(range.above, value);
  }
  std::vector<Condition> conditions;
  if (std::isfinite(range.below) || std::isfinite(range.above)) conditions.push_back(range);
  const bool has_holes = range.high - range.low >= static_cast<double>(members.size());
  if ((key.kind == Kind::Axis || key.kind == Kind::Residue) && members.size() <= kMostMembers &&
      has_holes) {
    range.members = members;
    conditions.push_back(range);
  }
  return conditions;
}

}  // namespace gradcheck::detail
