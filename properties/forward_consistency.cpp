// The forward kernel agrees with the reference. Otherwise the backward kernel is checked against
// a function that does not ship.
#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

PropertyResult check_forward(CheckContext& context) { return context.check_outputs(); }

}  // namespace

constinit const GradientProperty GradientProperty::ForwardConsistency(BuiltIn{"ForwardConsistency",
                                                                              check_forward});

}  // namespace gradcheck
