// The parts of the detection benchmark. docs/benchmarks.md says what each measures.
#pragma once

#include "benchmarks/detection/selection.hpp"

namespace gradcheck::benchmark {

/// The rows of tests/faults/. `selection.ops` are parts of labels.
void rows(const Selection& selection, bool prints_reports);
void twins(const Selection& selection, bool keeps_f64_backward);
void seeds(const Selection& selection);
void resolution(const Selection& selection, int errors_per_case);
void no_reference(const Selection& selection);

}  // namespace gradcheck::benchmark
