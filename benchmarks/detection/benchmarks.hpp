// The parts of the detection benchmark. docs/benchmarks.md says what each measures.
#pragma once

#include "benchmarks/detection/selection.hpp"

namespace gradcheck::benchmark {

/// The rows of tests/faults/. `selection.ops` are parts of labels. A row at a model's size runs
/// with the reference alone, and again with a right f64 backward.
void rows(const Selection& selection, bool prints_reports);
/// An op keeps only the kernels of the case's dtype. Each input of a small case gets twins, and
/// the first of a large one. A twin that equals the right kernel bit for bit counts apart.
void twins(const Selection& selection, bool keeps_f64_backward);
void seeds(const Selection& selection);
void resolution(const Selection& selection, int errors_per_case);
void no_reference(const Selection& selection);

}  // namespace gradcheck::benchmark
