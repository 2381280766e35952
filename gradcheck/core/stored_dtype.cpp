// The names of all dtypes.
#include <array>
#include <ostream>

#include <gradcheck/core/stored_dtype.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace {

struct Description {
  int bits;
  std::string_view brief;
  std::string_view full;
  std::optional<std::string_view> other{};
};

constexpr std::size_t kDTypes = static_cast<std::size_t>(DType::C64) + 1;

// It starts in the order of DType.
constexpr std::array<Description, 23> kDescriptions{{{64, "f64", "float64", "fp64"},
                                                     {32, "f32", "float32", "fp32"},
                                                     {16, "f16", "float16", "fp16"},
                                                     {16, "bf16", "bfloat16"},
                                                     {64, "i64", "int64"},
                                                     {32, "i32", "int32"},
                                                     {16, "i16", "int16"},
                                                     {8, "i8", "int8"},
                                                     {8, "u8", "uint8"},
                                                     {8, "bool", "bool"},
                                                     {128, "c128", "complex128"},
                                                     {64, "c64", "complex64"},
                                                     {16, "u16", "uint16"},
                                                     {32, "u32", "uint32"},
                                                     {64, "u64", "uint64"},
                                                     {8, "f8_e4m3", "float8_e4m3fn"},
                                                     {8, "f8_e5m2", "float8_e5m2"},
                                                     {8, "f8_e4m3fnuz", "float8_e4m3fnuz"},
                                                     {8, "f8_e5m2fnuz", "float8_e5m2fnuz"},
                                                     {8, "f8_e8m0", "float8_e8m0fnu"},
                                                     {6, "f6_e2m3", "float6_e2m3fn"},
                                                     {6, "f6_e3m2", "float6_e3m2fn"},
                                                     {4, "f4", "float4_e2m1fn"}}};

// Looks among the first `count` types.
std::size_t index_of(std::string_view given, std::size_t count) {
  std::string name = detail::lower_case(given);
  if (constexpr std::string_view kPrefix = "torch."; name.starts_with(kPrefix))
    name.erase(0, kPrefix.size());
  std::vector<std::string_view> known;
  for (std::size_t i = 0; i < count; ++i) {
    const Description& each = kDescriptions[i];
    if (name == each.brief || name == each.full || name == each.other) return i;
    known.push_back(each.brief);
  }
  detail::throw_error("unknown dtype '{}'; expected one of: {}", detail::printable(given),
                      detail::join(known, ", "));
}

}  // namespace

DType parse_dtype(std::string_view name) { return static_cast<DType>(index_of(name, kDTypes)); }

std::string to_string(DType dtype) { return to_string(StoredDType(dtype)); }

StoredDType StoredDType::parse(std::string_view name) {
  StoredDType parsed = DType::F64;
  parsed.index_ = index_of(name, kDescriptions.size());
  return parsed;
}

std::optional<DType> StoredDType::dtype() const {
  return index_ < kDTypes ? std::optional(static_cast<DType>(index_)) : std::nullopt;
}

int StoredDType::bits() const { return kDescriptions.at(index_).bits; }

std::string to_string(StoredDType dtype) {
  return std::string(kDescriptions.at(dtype.index_).brief);
}

std::ostream& operator<<(std::ostream& stream, StoredDType dtype) {
  return stream << to_string(dtype);
}

}  // namespace gradcheck
