// What a backward kernel may claim beyond the right gradient. Properties hold it to each claim.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gradcheck {

/// A way for a tensor to lie in memory, other than contiguous and aligned to 256 bytes. The first
/// three are for inputs and upstream gradients.
enum class Layout : std::uint8_t {
  Transposed,  ///< The first axis is the fastest.
  Sliced,      ///< There are gaps between the elements, and between the rows.
  Broadcast,   ///< An axis along which nothing changes has stride 0.
  Unaligned,   ///< Every tensor starts one element past an aligned address.
};

std::vector<Layout> all_layouts();
/// "transposed", "sliced", "stride-0" or "unaligned".
std::string to_string(Layout layout);

/// An input's gradient may share its memory with a tensor that the backward kernel reads.
struct InPlace {
  enum class Over : std::uint8_t { Upstream, Output, Input };

  /// The input whose gradient it is.
  int input = 0;
  Over over = Over::Upstream;
  /// Which of those tensors.
  int index = 0;
};

struct Promises {
  std::vector<Layout> layouts;
  /// Those that only upstream gradients may have.
  std::vector<Layout> upstream_layouts;
  std::vector<InPlace> in_place;
  /// The same bits on every run.
  bool is_deterministic = false;
};

}  // namespace gradcheck
