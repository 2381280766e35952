#include <array>

#include <gradcheck/op/promises.hpp>

namespace gradcheck {

std::vector<Layout> all_layouts() {
  return {Layout::Transposed, Layout::Sliced, Layout::Broadcast, Layout::Unaligned};
}

std::string to_string(Layout layout) {
  constexpr std::array kNames{"transposed", "sliced", "stride-0", "unaligned"};
  return kNames.at(static_cast<std::size_t>(layout));
}

}  // namespace gradcheck
