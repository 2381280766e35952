// Runs of the plug-in whose ops change overnight.
#pragma once

#include "tests/support/scratch.hpp"

namespace gradcheck::testing {

inline Outcome tonight(const std::string& arguments) {
  return run_shell("TONIGHT=1 " + gradcheck_command() + " " + arguments +
                   with_plugin("drifting_ops"));
}

/// Saves the report as last.json, and gives the flag that compares with it.
inline std::string last_night(const Scratch& scratch) {
  run_gradcheck("check --json " + scratch.path("last.json") + with_plugin("drifting_ops"));
  return " --baseline " + scratch.path("last.json");
}

}  // namespace gradcheck::testing
