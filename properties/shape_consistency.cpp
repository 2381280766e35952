// Each gradient has its input's shape and dtype, and no kernel writes outside a tensor.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

PropertyResult check_shapes(CheckContext& context) {
  properties::Findings findings;
  findings.add(PropertyResult::pass());
  for (const std::string& sentence : context.shape_faults())
    findings.add(PropertyResult::fail(sentence));
  for (const std::string& sentence : context.stray_writes())
    findings.add(PropertyResult::fail(sentence));
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::ShapeConsistency(BuiltIn{"ShapeConsistency",
                                                                            check_shapes});

}  // namespace gradcheck
