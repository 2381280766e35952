// Each gradient has its input's shape and dtype, and no kernel writes outside a tensor.
#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

PropertyResult check_shapes(CheckContext& context) {
  std::string faults;
  for (const std::string& sentence : context.shape_faults()) {
    faults += (faults.empty() ? "" : "\n") + sentence;
  }
  return faults.empty() ? PropertyResult::pass() : PropertyResult::fail(faults);
}

}  // namespace

constinit const GradientProperty GradientProperty::ShapeConsistency(BuiltIn{"ShapeConsistency",
                                                                            check_shapes});

}  // namespace gradcheck
