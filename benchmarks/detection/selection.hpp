// Which cases one run of the benchmark covers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::benchmark {

enum class Size : std::uint8_t { Small, Large };
std::string to_string(Size size);

/// An empty list selects everything.
struct Selection {
  bool has(DType dtype) const;
  bool has(Size size) const;
  /// Whether the piece of work with this running number belongs to the shard.
  bool is_in_shard(Index number) const { return number % shard_count == shard - 1; }

  std::vector<std::string> ops;
  std::vector<DType> dtypes;
  std::vector<Size> sizes;
  std::uint64_t first_seed = 0;
  std::uint64_t seed_count = 1;
  /// Counts from 1.
  Index shard = 1;
  Index shard_count = 1;
};

/// The shard's differentiable ops of the catalogue.
std::vector<Op> ops_of(const Selection& selection);

/// A CPU case for each selected seed, and each selected dtype that has a kernel.
std::vector<GradientTestCase> cases_of(const Selection& selection, const Op& op,
                                       const Example& example);

/// The same case of another op.
GradientTestCase with_op(const GradientTestCase& test_case, const Op& op);

}  // namespace gradcheck::benchmark
