// One way in which a checkpoint is not what its manifest says.
#pragma once

#include <iosfwd>
#include <string>
#include <utility>
#include <variant>

#include <gradcheck/core/shape.hpp>
#include <gradcheck/core/stored_dtype.hpp>

namespace gradcheck {

struct Missing {
  bool operator==(const Missing&) const = default;

  std::string name;
  Shape expected_shape;
  StoredDType expected_dtype;
};

struct ShapeMismatch {
  bool operator==(const ShapeMismatch&) const = default;

  std::string name;
  Shape expected;
  Shape actual;
};

struct DtypeMismatch {
  bool operator==(const DtypeMismatch&) const = default;

  std::string name;
  StoredDType expected;
  StoredDType actual;
};

struct Extra {
  bool operator==(const Extra&) const = default;

  std::string name;
  Shape shape;
  StoredDType dtype;
};

class Finding {
 public:
  using Variant = std::variant<Missing, ShapeMismatch, DtypeMismatch, Extra>;

  Finding(Missing finding) : variant_(std::move(finding)) {}
  Finding(ShapeMismatch finding) : variant_(std::move(finding)) {}
  Finding(DtypeMismatch finding) : variant_(std::move(finding)) {}
  Finding(Extra finding) : variant_(std::move(finding)) {}

  /// The tensor that it is about.
  const std::string& name() const;
  /// "missing", "shape-mismatch", "dtype-mismatch" or "extra".
  std::string label() const;
  const Variant& variant() const { return variant_; }

  friend bool operator==(const Finding&, const Finding&) = default;

 private:
  Variant variant_;
};

/// One line, which starts with the label.
std::string to_string(const Finding& finding);
std::ostream& operator<<(std::ostream& stream, const Finding& finding);

}  // namespace gradcheck
