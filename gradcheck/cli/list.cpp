// gradcheck list
#include <algorithm>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {

ExitStatus list(const Library& library, bool names_only) {
  if (names_only) {
    print(detail::join(library.default_ops, "",
                       [](const std::string& name) { return detail::printable(name) + "\n"; }));
    return kPassed;
  }
  std::size_t width = 0;
  for (const std::string& name : library.default_ops) {
    width = std::max(width, to_string(library.registry.op(name)).size());
  }
  for (const std::string& name : library.default_ops) {
    const Op& op = library.registry.op(name);
    std::vector<std::string> kernels;
    for (const Device device : {Device::cpu(), Device::cuda()}) {
      std::vector<DType> dtypes = op.dtypes();
      std::erase_if(dtypes, [&](DType dtype) { return !op.backward(dtype, device); });
      if (dtypes.empty()) continue;
      kernels.push_back(to_string(device) + ": " +
                        detail::join(dtypes, " ", [](DType dtype) { return to_string(dtype); }));
    }
    if (!op.is_differentiable()) kernels = {"not differentiable"};
    print(fmt::format("{:<{}}  {}\n", detail::printable(to_string(op)), width,
                      kernels.empty() ? "no backward kernel" : detail::join(kernels, "; ")));
  }
  return kPassed;
}

}  // namespace gradcheck::cli
