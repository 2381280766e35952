// What makes two failures the same. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/runner/fuzz/drawing.hpp>

namespace gradcheck::detail {

struct Failure {
  Drawn drawn;
  Result result;
};

/// One text for each thing that a result finds wrong, with no numbers in it.
std::vector<std::string> symptoms_of(const Result& result);
bool has_symptom(const Result& result, const std::string& symptom);
/// Whether it fails only with other values in place of its constant inputs.
bool needs_varied_inputs(const Result& result);

/// Whether `drawn` has all that a shrunk case kept: its attributes, extents at least as long, its
/// empty axes, and harsh values if it needs some.
bool has_trigger_of(const Drawn& drawn, const Drawn& shrunk);

}  // namespace gradcheck::detail
