// The results are the same in each layout that the kernel promises to take.
#include <algorithm>
#include <cmath>

#include "properties/support/agreement.hpp"
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

/// With each slice of `axis` a copy of the first, or with every element so if there is no axis.
Tensor repeated(const Tensor& tensor, std::optional<int> axis) {
  const Shape& shape = tensor.shape();
  if (shape.rank() == 0 || tensor.size() == 0) return tensor;
  const Index stride = axis ? shape.strides()[*axis] : 1;
  const Index extent = axis ? shape[*axis] : tensor.size();
  std::vector<double> values = tensor.values();
  for (Index i = 0; i < tensor.size(); ++i) values[i] = values[i - i / stride % extent * stride];
  return {tensor.dtype(), shape, values};
}

class LayoutCheck {
 public:
  explicit LayoutCheck(CheckContext& context) : context_(context) {}

  void try_layout(Layout layout) {
    if (layout != Layout::Broadcast)
      return compare(layout, context_.inputs(), context_.upstream(), "tensors");
    // The gradient of a sum, or of a sum along one axis, is what arrives with stride 0.
    for (const std::optional<int> axis : {std::optional<int>(), std::optional(0)}) {
      std::vector<Tensor> upstream = context_.upstream();
      for (Tensor& tensor : upstream) tensor = repeated(tensor, axis);
      compare(layout, context_.inputs(), upstream, "upstream gradients");
    }
    std::vector<Tensor> inputs = context_.inputs();
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (context_.domain(i).is_free()) inputs[i] = repeated(inputs[i], 0);
    }
    compare(layout, inputs, context_.upstream(), "inputs");
  }

  PropertyResult result() const { return findings_.result(); }

 private:
  void compare(Layout layout, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& upstream, const std::string& tensors) {
    const KernelResults expected = context_.run_at(inputs, upstream);
    const KernelResults actual = context_.run_at(inputs, upstream, {.layout = layout});
    const std::string circumstance = "with " + to_string(layout) + " " + tensors;
    findings_.add_memory_faults(actual, circumstance);
    properties::Agreement agreement(context_, context_.random().stream("LayoutInvariance"));
    agreement.compare(actual.gradients, expected.gradients, context_.differentiable_inputs(),
                      "not as with contiguous ones");
    agreement.compare_outputs(actual.outputs, expected.outputs, "not as with contiguous ones");
    findings_.add(agreement.result(), circumstance);
  }

  CheckContext& context_;
  properties::Findings findings_;
};

PropertyResult check_layouts(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  const Promises promises = test_case.operation().promises(test_case.dtype(), context.device());
  if (promises.layouts.empty())
    return PropertyResult::skipped("the kernel promises no other layout; see with_layouts()");
  LayoutCheck check(context);
  for (const Layout layout : promises.layouts) check.try_layout(layout);
  return check.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::LayoutInvariance(BuiltIn{"LayoutInvariance",
                                                                            check_layouts});

}  // namespace gradcheck
