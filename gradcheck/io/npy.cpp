// A file is a magic string, a version, a header's length, the header, which is a Python dict, and
// the elements.
#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/formats.hpp>
#include <gradcheck/io/npy.hpp>

namespace gradcheck {
namespace detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 65535;  // That of version 1. Only records need more.

struct TypeCode {
  std::string_view code;
  std::string_view dtype;
};

constexpr std::array<TypeCode, 15> kTypeCodes{{{"f8", "f64"},
                                               {"f4", "f32"},
                                               {"f2", "f16"},
                                               {"V2", "bf16"},
                                               {"i8", "i64"},
                                               {"i4", "i32"},
                                               {"i2", "i16"},
                                               {"i1", "i8"},
                                               {"u8", "u64"},
                                               {"u4", "u32"},
                                               {"u2", "u16"},
                                               {"u1", "u8"},
                                               {"b1", "bool"},
                                               {"c16", "c128"},
                                               {"c8", "c64"}}};

// Reads the few Python literals that a header has.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }

  /// Calls `read` for each item of a list that is open, up to `closer`.
  template <class Read>
  void items(std::string_view closer, const Read& read) {
    while (!accept(closer)) {
      read();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = take(rest_.find(quote));
    expect(quote);
    return text;
  }

  Index count() {
    skip_blanks();
    const std::string_view digits = take(rest_.find_first_not_of("0123456789"));
    if (digits.empty()) fail("an extent");
    accept("L");  // Python 2 wrote it.
    if (const auto value = parse_number<Index>(digits)) return *value;
    throw_error("the extent {:.40} overflows", digits);
  }

  bool flag() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

 private:
  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_blanks() { take(rest_.find_first_not_of(" \t\r\n")); }

  [[noreturn]] void fail(std::string_view wanted) const {
    throw_error("its header is damaged: expected {} at \"{}\"", wanted,
                printable(rest_.substr(0, 20)));
  }

  std::string_view rest_;
};

void read_type(Scanner& scanner, StoredTensor& tensor) {
  if (scanner.accept("[")) throw Error("it holds records, not a plain array");
  const std::string_view type = scanner.string();
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  if (code.starts_with('O'))
    throw Error("it holds a pickled array of objects, which is never loaded");
  const auto* const found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found == kTypeCodes.end()) {
    throw_error("it holds the type '{}'; expected bools, integers, or floats of up to 64 bits",
                printable(type.substr(0, 20)));
  }
  tensor.dtype = StoredDType::parse(found->dtype);
  tensor.is_big_endian = type.starts_with('>');
}

Shape read_shape(Scanner& scanner) {
  std::vector<Index> extents;
  scanner.expect("(");
  scanner.items(")", [&] { extents.push_back(scanner.count()); });
  if (extents.size() > kMostAxes) throw_error("its shape is past the limit of {} axes", kMostAxes);
  return Shape(std::move(extents));
}

StoredTensor read_header(std::string_view text) {
  StoredTensor tensor{DType::F32, {}};
  bool is_fortran = false;
  std::set<std::string_view> unread{"descr", "fortran_order", "shape"};
  Scanner scanner(text);
  scanner.expect("{");
  scanner.items("}", [&] {
    const std::string_view key = scanner.string();
    if (unread.erase(key) == 0)
      throw_error("its header has an unknown or duplicate key '{}'", printable(key.substr(0, 20)));
    scanner.expect(":");
    if (key == "descr") read_type(scanner, tensor);
    if (key == "fortran_order") is_fortran = scanner.flag();
    if (key == "shape") tensor.shape = read_shape(scanner);
  });
  if (!unread.empty()) throw_error("its header lacks '{}'", *unread.begin());
  Index stride = 1;
  for (int axis = 0; is_fortran && axis < tensor.shape.rank(); ++axis)
    tensor.strides.push_back(std::exchange(stride, stride * tensor.shape[axis]));
  return tensor;
}

}  // namespace

bool starts_like_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

StoredTensor parse_npy(const MappedFile& file) {
  std::string_view rest = file.bytes;
  const auto take = [&](std::size_t length) {
    if (length > rest.size()) throw Error("the file is truncated inside its header");
    return std::exchange(rest, rest.substr(length)).substr(0, length);
  };
  if (!kMagic.starts_with(rest.substr(0, kMagic.size()))) throw Error("not a .npy file");
  take(kMagic.size());
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3)
    throw_error("a .npy file of version {}; expected 1 to 3", version);
  std::uint32_t length = 0;
  const std::size_t width = version == 1 ? 2 : 4;
  std::memcpy(&length, take(width).data(), width);
  if (length > kLongestHeader)
    throw_error("a header of {} bytes is past the limit of {}", length, kLongestHeader);

  StoredTensor tensor = read_header(take(length));
  if (const std::size_t bytes = byte_count(tensor.dtype, tensor.shape); bytes != rest.size()) {
    throw_error("the file is {}: {}{} takes {} bytes, and it holds {}",
                bytes > rest.size() ? "truncated" : "too long", to_string(tensor.dtype),
                to_string(tensor.shape), bytes, rest.size());
  }
  tensor.data = reinterpret_cast<const std::byte*>(rest.data());
  tensor.owner = file.owner;
  return tensor;
}

}  // namespace detail

Tensor read_npy(const std::string& path) {
  return detail::naming(
      path, [&] { return detail::parse_npy(detail::MappedFile::open(path)).to_tensor(); });
}

void write_npy(const std::string& path, const ConstTensorView& tensor) {
  using namespace detail;
  // NumPy has no such dtypes.
  if (is_float(tensor.dtype()) && float_format(tensor.dtype()).unit_roundoff >= kBF16Unit)
    return write_npy(path, to_host(tensor).to(DType::F32));
  const std::vector<Index>& extents = tensor.shape().extents();
  if (extents.size() > kMostAxes) throw_error("{}: .npy holds at most {} axes", path, kMostAxes);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.dtype()) == 1 ? '|' : '<',
                  std::ranges::find(kTypeCodes, to_string(tensor.dtype()), &TypeCode::dtype)->code,
                  join(extents, ", "), extents.size() == 1 ? "," : "");
  // It ends with a newline, at a multiple of 64 bytes.
  constexpr std::size_t kLead = kMagic.size() + 4;
  header.append(63 - (kLead + header.size()) % 64, ' ').append("\n");
  const std::array<std::uint16_t, 2> version_and_length{1,
                                                        static_cast<std::uint16_t>(header.size())};

  const StoredTensor stored = StoredTensor::of(tensor);
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(kMagic)));
  file.write(std::as_bytes(std::span(version_and_length)));
  file.write(std::as_bytes(std::span(header)));
  stored.write_to(file);
  file.commit();
}

}  // namespace gradcheck
