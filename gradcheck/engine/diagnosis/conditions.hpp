// The conditions that a place is made of, such as "from index 64 of axis 1" or "where x > 1".
// Private.
#pragma once

#include <set>

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

/// A number that each element has.
struct Key {
  enum class Kind : std::uint8_t {
    Axis,
    Position,  ///< In row-major order.
    Residue,   ///< Of one of those two.
    Diagonal,  ///< The last index less the one before.
    Label,     ///< 1 where the last index is the value of an integer input.
    Length,    ///< The sign of an index less the value of an integer input.
    Value,
  };

  bool is_index() const { return kind != Kind::Value; }

  Kind kind;
  std::string name;
  std::function<double(Index element)> of;
  /// Of an index, or a residue's period.
  Index extent = 0;
  /// What a value is of.
  const Feature* feature = nullptr;
};

/// `wrong` suggests periods, besides the powers of two.
std::vector<Key> keys_of(const Evidence& evidence, const Knowns& wrong);

struct Condition {
  bool has(Index element) const;
  /// Whether it lies past the wrong elements, and before the nearest right one.
  bool is_in_gap(Index element) const;
  Index parameter_count() const;
  Pattern pattern() const;
  std::string text(const Shape& shape) const;

  const Key* key;
  /// The range of the wrong elements.
  double low;
  double high;
  /// The nearest right elements outside that. Where there is none, the range is open.
  double below = -HUGE_VAL;
  double above = HUGE_VAL;
  /// If not empty, just these.
  std::set<double> members{};
};

/// Those on one key that hold for every wrong element, and not for every right one.
std::vector<Condition> conditions_on(const Key& key, const Knowns& wrong, const Knowns& right);

}  // namespace gradcheck::detail
