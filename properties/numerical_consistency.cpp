// The gradient agrees with finite differences.
#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

PropertyResult check_consistency(CheckContext& context) { return context.check_gradients(); }

}  // namespace

constinit const GradientProperty GradientProperty::NumericalConsistency(BuiltIn{
    "NumericalConsistency", check_consistency});

}  // namespace gradcheck
