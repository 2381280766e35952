// The public API. The headers beside this one, for Catch2, GoogleTest, Eigen and Ceres, are opt-in.
// Include only these: the others may move, and whatever is in `detail` may change.
#pragma once

#include <gradcheck/compare/assertions.hpp>
#include <gradcheck/compare/diff.hpp>
#include <gradcheck/compare/manifest.hpp>
#include <gradcheck/compare/spatial_check.hpp>
#include <gradcheck/core/math.hpp>
#include <gradcheck/core/std_math_misuse.hpp>
#include <gradcheck/core/version.hpp>
#include <gradcheck/io/npy.hpp>
#include <gradcheck/io/safetensors.hpp>
#include <gradcheck/op/op.hpp>
#include <gradcheck/op/plugin.hpp>
#include <gradcheck/op/registry.hpp>
#include <gradcheck/report/json.hpp>
#include <gradcheck/runner/fuzzer.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/harness.hpp>
#include <gradcheck/suite/jacobian.hpp>
#include <gradcheck/suite/test_case.hpp>
#include <gradcheck/suite/validator.hpp>
