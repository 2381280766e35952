// libFuzzer's entry. GRADCHECK_PARSER names the target, and the last argument is the corpus folder.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include <gradcheck/core/error.hpp>
#include <gradcheck/io/atomic_file.hpp>

#include "tests/parsers/targets.hpp"

namespace {

using gradcheck::testing::ParserTarget;

const ParserTarget& target() {
  const char* const name = std::getenv("GRADCHECK_PARSER");
  const auto& all = gradcheck::testing::parser_targets();
  const auto found = std::ranges::find(all, name == nullptr ? "" : name, &ParserTarget::name);
  if (found == all.end()) throw gradcheck::Error("set GRADCHECK_PARSER to the name of a parser");
  return *found;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  for (std::size_t i = 0; std::filesystem::is_directory(corpus) && i < target().seeds.size(); ++i)
    gradcheck::detail::AtomicFile::write_text(corpus / std::to_string(i), target().seeds[i]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto exercise = target().exercise;
  try {
    exercise({reinterpret_cast<const char*>(data), size});
  } catch (const gradcheck::Error&) {
    return 0;  // Refusing a file is no fault.
  }
  return 0;
}
