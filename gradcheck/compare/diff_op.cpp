// A Diff as an op.
#include <gradcheck/compare/diff.hpp>
#include <gradcheck/compare/op_comparisons.hpp>
#include <gradcheck/device/backend.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck {
namespace {

void copy(const ConstTensorView& from, const TensorView& to) {
  detail::require_dtype(to.dtype(), from.dtype());
  detail::Backend::of(to.device()).copy(to.raw(), from.raw(), from.size() * size_of(from.dtype()));
}

}  // namespace

Op Diff::as_op(const std::vector<Device>& devices) const {
  const auto identity = [](auto in, auto out) {
    for (Index i = 0; i < out[0].size(); ++i) out[0][i] = in[0][i];
  };
  const auto forward = [diff = *this](const ForwardCall& call) {
    copy(call.input(0), call.output(0));
    if (!call.is_rerun()) diff.compare(call.output(0));
  };
  const auto backward = [gradient = gradient_](const BackwardCall& call) {
    copy(call.upstream(0), call.gradient(0));
    if (gradient && !call.is_rerun()) gradient->compare(call.gradient(0));
  };

  Op op =
      Op("diff").with_input("x").with_output("y").with_reference(identity).with_complex_reference(
          identity);
  for (const Device device : devices) {
    for (const std::vector<DType>& dtypes : {float_dtypes(), float8_dtypes(), complex_dtypes()})
      op = op.with_forward(dtypes, device, forward).with_backward(dtypes, device, backward);
  }
  // Not result(), which cases that run side by side share.
  const auto comparisons = [diff = *this](const NamedViews& results) {
    std::vector found{diff.compare_unlogged(results.at("y"))};
    if (diff.gradient_) found.push_back(diff.gradient_->compare_unlogged(results.at("x.grad")));
    return found;
  };
  return detail::OpDefinition::changed(op, [&](detail::OpDefinition& definition) {
    definition.comparisons =
        std::make_shared<const detail::OpComparisons>(detail::OpComparisons{comparisons});
  });
}

}  // namespace gradcheck
