#include "tests/parsers/targets.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

std::string mutated(std::string bytes, Random random) {
  const auto place = [&](Index counter) { return random.below(std::ssize(bytes), counter); };
  switch (random.below(4, 0)) {
    case 0:
      bytes[place(1)] = static_cast<char>(random.bits(2));
      return bytes;
    case 1:
      bytes[place(1)] = bytes[place(2)];
      return bytes;
    case 2:
      return bytes.erase(place(1), random.below(4, 2));
    default:
      return bytes.insert(place(1), bytes.substr(place(2), random.below(20, 3)));
  }
}

TEST_CASE("each parser reads or refuses a mutated file, and does nothing else") {
  for (const ParserTarget& target : parser_targets()) {
    for (const std::string& seed : target.seeds) {
      CAPTURE(target.name);
      target.exercise(seed);
      int read = 0;
      constexpr int kMutants = 2000;
      for (int i = 0; i < kMutants; ++i)
        read +=
            error_of([&] { target.exercise(mutated(seed, Random(i))); }) == kNothingThrown ? 1 : 0;
      CHECK((read > 0 && read < kMutants));
    }
  }
}

}  // namespace
}  // namespace gradcheck::testing
