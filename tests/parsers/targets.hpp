// Each parser of files as a function of bytes, for libFuzzer and for seeded mutations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gradcheck::testing {

struct ParserTarget {
  std::string name;
  /// May throw gradcheck::Error. Anything else that it throws is a fault.
  void (*exercise)(std::string_view bytes);
  /// Sound files.
  std::vector<std::string> seeds;
};

const std::vector<ParserTarget>& parser_targets();

}  // namespace gradcheck::testing
