// The names of all dtypes.
#include <ostream>

#include <gradcheck/core/format.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace {

using detail::formats;

constexpr std::size_t kDTypes = static_cast<std::size_t>(DType::F8E5M2) + 1;

// Looks among the first `count` types.
std::size_t index_of(std::string_view given, std::size_t count) {
  std::string name = detail::lower_case(given);
  if (constexpr std::string_view kPrefix = "torch."; name.starts_with(kPrefix))
    name.erase(0, kPrefix.size());
  std::vector<std::string_view> known;
  for (std::size_t i = 0; i < count; ++i) {
    const detail::Format& each = formats()[i];
    const bool is_plain_float = each.full_name == fmt::format("float{}", each.bits);
    if (name == each.name || name == each.full_name ||
        (is_plain_float && name == fmt::format("fp{}", each.bits)))
      return i;
    known.push_back(each.name);
  }
  detail::throw_error("unknown dtype '{}'; expected one of: {}", detail::printable(given),
                      detail::join(known, ", "));
}

}  // namespace

DType parse_dtype(std::string_view name) { return static_cast<DType>(index_of(name, kDTypes)); }

std::string to_string(DType dtype) { return to_string(StoredDType(dtype)); }

StoredDType StoredDType::parse(std::string_view name) {
  StoredDType parsed = DType::F64;
  parsed.index_ = index_of(name, formats().size());
  return parsed;
}

std::optional<DType> StoredDType::dtype() const {
  return index_ < kDTypes ? std::optional(static_cast<DType>(index_)) : std::nullopt;
}

int StoredDType::bits() const { return formats()[index_].bits; }

std::string to_string(StoredDType dtype) { return std::string(formats()[dtype.index_].name); }

std::ostream& operator<<(std::ostream& stream, StoredDType dtype) {
  return stream << to_string(dtype);
}

}  // namespace gradcheck
