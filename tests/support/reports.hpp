// The command's JSON reports, for tests.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {

using Json = nlohmann::json;

inline Json without_timings(const std::string& text) {
  Json report = Json::parse(text);
  for (Json& entry : report["cases"]) CHECK(entry.erase("seconds") == 1);
  CHECK(report["made"].erase("time") == 1);
  return report;
}

inline Json report_of(const std::string& arguments) {
  return without_timings(run_gradcheck(arguments + " --json -").out);
}

}  // namespace gradcheck::testing
