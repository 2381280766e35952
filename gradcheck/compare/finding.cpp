#include <array>
#include <ostream>

#include <gradcheck/compare/finding.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace {

std::string details(const Missing& missing) {
  return "expected " + to_string(missing.expected_dtype) + to_string(missing.expected_shape);
}

std::string details(const Extra& extra) {
  return "got " + to_string(extra.dtype) + to_string(extra.shape);
}

template <class Mismatch>
std::string details(const Mismatch& mismatch) {
  return "expected " + to_string(mismatch.expected) + ", got " + to_string(mismatch.actual);
}

}  // namespace

const std::string& Finding::name() const {
  return std::visit([](const auto& each) -> const std::string& { return each.name; }, variant_);
}

std::string Finding::label() const {
  constexpr std::array kLabels{"missing", "shape-mismatch", "dtype-mismatch", "extra"};
  return kLabels.at(variant_.index());
}

std::string to_string(const Finding& finding) {
  return fmt::format("{} {}: {}", finding.label(), detail::printable(finding.name()),
                     std::visit([](const auto& each) { return details(each); }, finding.variant()));
}

std::ostream& operator<<(std::ostream& stream, const Finding& finding) {
  return stream << to_string(finding);
}

}  // namespace gradcheck
