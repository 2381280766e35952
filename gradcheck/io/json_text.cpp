#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/json_text.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {
namespace {

using nlohmann::json;

// The library keeps the last of two equal keys, and with a callback it takes quadratic time.
class StrictBuilder final : public json::json_sax_t {
 public:
  explicit StrictBuilder(json& root) : next_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(json::value_t::object); }
  bool start_array(std::size_t) override { return open(json::value_t::array); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    const auto [place, is_new] = open_.back()->emplace(name, nullptr);
    if (!is_new) throw_error("duplicate name '{}'", printable(name));
    next_ = &*place;
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const json::exception& error) override {
    const std::string_view what = error.what();
    constexpr std::size_t kLongest = 300;  // It quotes the last token, which may be huge.
    throw_error("not valid JSON in UTF-8: {}",
                printable(what.substr(what.find(' ') + 1, kLongest)));
  }

 private:
  bool add(json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(json::value_t type) {
    if (open_.size() == kDeepestJson)
      throw_error("JSON nested past the limit of {} levels", kDeepestJson);
    add(type);
    open_.push_back(next_);
    return true;
  }

  json* next_;
  std::vector<json*> open_;
};

}  // namespace

json parse_json(std::string_view text) {
  if (text.size() > kLongestJson)
    throw_error("{} bytes of JSON are past the limit of {}", text.size(), kLongestJson);
  json root;
  StrictBuilder builder(root);
  json::sax_parse(text, &builder);
  return root;
}

std::string json_text(const json& value) {
  try {
    return value.dump();
  } catch (const json::type_error& error) {
    throw_error("a name is not UTF-8: {}", error.what());
  }
}

const json& member(const json& object, const char* key) {
  if (!object.contains(key)) throw_error("expected an object with \"{}\"", key);
  return object[key];
}

const std::string& text_member(const json& object, const char* key) {
  if (!member(object, key).is_string()) throw_error("expected a string for \"{}\"", key);
  return object[key].get_ref<const std::string&>();
}

std::vector<Index> counts_member(const json& object, const char* key) {
  const json& list = member(object, key);
  if (!list.is_array() || !std::ranges::all_of(list, [](const json& count) {
        return count.is_number_unsigned() && count.get<Index>() >= 0;
      })) {
    throw_error("expected a list of whole numbers from 0 to 2^63 - 1 for \"{}\"", key);
  }
  if (list.size() > kMostAxes)
    throw_error("\"{}\" is past the limit of {} numbers", key, kMostAxes);
  return list.get<std::vector<Index>>();
}

void require_format(Index format, std::string_view kind, int newest) {
  if (format < 1) throw_error("not a {} of gradcheck", kind);
  if (format > newest) {
    throw_error("a {} of format {}, and this version reads up to {}; upgrade gradcheck", kind,
                format, newest);
  }
}

}  // namespace gradcheck::detail
