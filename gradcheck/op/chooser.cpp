#include <array>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/chooser.hpp>

namespace gradcheck::detail {
namespace {

// Each is as likely as the others. Longer extents are put in by the fuzzer, one or two to a case.
constexpr std::array<Index, 32> kSmallExtents{0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2,  3,  3,  3,  3,
                                              3, 4, 4, 4, 5, 5, 5, 6, 7, 8, 9, 11, 13, 15, 16, 17};

std::vector<Index> drawn_values(const Choice& choice, Random random) {
  std::vector<Index> values(choice.fewest_values +
                            random.below(choice.most_values - choice.fewest_values + 1, -1));
  const auto span = static_cast<std::uint64_t>(choice.most) - choice.least;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (choice.kind == Choice::Kind::Extents) {
      values[i] = kSmallExtents[random.below(kSmallExtents.size(), i)];
    } else {
      values[i] = static_cast<Index>(choice.least + random.bits(i) % std::max(span + 1, span));
    }
  }
  return values;
}

}  // namespace

const std::vector<Index>& Chooser::choose(const std::string& name, Choice choice) {
  if (choice.least > choice.most || choice.fewest_values < 0 ||
      choice.fewest_values > choice.most_values)
    throw_error("there is nothing to choose '{}' from", name);
  if (const auto made = made_.find(name); made != made_.end()) return made->second.values;
  if (const auto given = given_.find(name); given != given_.end()) {
    choice.values = given->second.values;
  } else if (random_) {
    choice.values = drawn_values(choice, random_->stream(name));
  }
  choice.values.resize(
      std::clamp<Index>(std::ssize(choice.values), choice.fewest_values, choice.most_values),
      choice.simplest());
  for (Index& value : choice.values) value = std::clamp(value, choice.least, choice.most);
  return made_.emplace(name, std::move(choice)).first->second.values;
}

}  // namespace gradcheck::detail
