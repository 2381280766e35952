// The results are the same in each layout that the kernel promises to take.
#include <algorithm>
#include <cmath>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

enum class Along : std::uint8_t { FirstAxis, LastAxis, EveryAxis };

/// With each slice along an axis a copy of the first. A complex tensor, which has more axes than
/// `rank`, keeps its two parts.
Tensor repeated(const Tensor& tensor, int rank, Along along) {
  const Shape& shape = tensor.shape();
  if (rank == 0 || tensor.size() == 0) return tensor;
  const int axis = along == Along::FirstAxis ? 0 : rank - 1;
  const Index stride = shape.strides()[axis];
  const Index extent = along == Along::EveryAxis ? tensor.size() : shape[axis];
  Tensor result = tensor;
  const std::span<std::byte> bytes = result.bytes();
  const std::size_t slice = stride * size_of(tensor.dtype());
  const std::size_t line = std::min(bytes.size(), extent * slice);
  for (std::size_t first = 0; first < bytes.size(); first += line) {
    for (std::size_t filled = slice; filled < line; filled *= 2)
      std::copy_n(&bytes[first], std::min(filled, line - filled), &bytes[first + filled]);
  }
  return result;
}

bool is_near_miss(const Fault& fault) {
  return fault.quantity == "gradient" && fault.worst.front().budget_used < 16;
}

class LayoutCheck {
 public:
  explicit LayoutCheck(CheckContext& context)
      : context_(context), input_count_(static_cast<int>(context.inputs().size())) {}

  // All tensors, and then each alone, since a kernel may read one with another's strides.
  void try_layout(Layout layout) {
    try_on(layout, std::nullopt);
    try_each(layout, 0);
  }
  void try_upstream_layout(Layout layout) { try_each(layout, input_count_); }

  PropertyResult result() const { return findings_.result(); }

 private:
  void try_each(Layout layout, int first) {
    const int count = input_count_ + static_cast<int>(context_.upstream().size());
    for (int tensor = first; tensor < count && result().verdict != Verdict::Fail; ++tensor)
      try_on(layout, tensor);
  }

  void try_on(Layout layout, std::optional<int> only) {
    if (layout != Layout::Broadcast)
      return compare(layout, only, context_.inputs(), context_.upstream());
    if (!only || (*only < input_count_ && !context_.domain(*only).is_free())) return;
    const bool is_input = *only < input_count_;
    const std::vector<Tensor>& originals = is_input ? context_.inputs() : context_.upstream();
    const int position = is_input ? *only : *only - input_count_;
    const Tensor& original = originals[position];
    std::vector<Tensor> changed = originals;
    const int rank =
        original.shape().rank() - (is_input ? context_.input_is_complex(*only)
                                            : context_.output_is_complex(*only - input_count_));
    for (const Along along : {Along::FirstAxis, Along::LastAxis, Along::EveryAxis}) {
      changed[position] = repeated(original, rank, along);
      compare(layout, only, is_input ? changed : context_.inputs(),
              is_input ? context_.upstream() : changed);
      if (rank < 2) return;
    }
  }

  void compare(Layout layout, std::optional<int> only, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& upstream) {
    std::optional<KernelResults> repeated_results;
    if (layout == Layout::Broadcast) repeated_results = context_.run_at(inputs, upstream);
    const KernelResults& expected = repeated_results ? *repeated_results : context_.results();
    const KernelOptions options{.layout = layout, .layout_only_of = only};
    const KernelResults actual = context_.run_at(inputs, upstream, options);
    const std::string circumstance =
        "with " + to_string(layout) + " " +
        (!only ? "tensors"
         : *only < input_count_
             ? context_.input_name(*only)
             : "upstream gradient of " + context_.output_name(*only - input_count_));
    findings_.add_memory_faults(actual, circumstance);
    properties::Findings differences;
    differences.add_differences(context_, actual, expected, "not as with contiguous tensors");
    // Another order of summation can part two right gradients, where their terms cancel.
    const PropertyResult result = differences.result();
    if (result.verdict != Verdict::Pass && std::ranges::all_of(result.faults, is_near_miss) &&
        clears(context_.check_gradients_at(inputs, upstream, actual.gradients), result.faults))
      return;
    if (result.verdict == Verdict::Fail) {
      if (auto race = properties::find_race(context_, inputs, upstream, {}, expected))
        return findings_.add(*race);
      if (auto race = properties::find_race(context_, inputs, upstream, options, actual, &expected))
        return findings_.add(*race);
    }
    findings_.add(result, circumstance);
  }

  // Another input's gradient that is wrong in any layout says nothing about these.
  bool clears(const PropertyResult& judged, const std::vector<Fault>& near_misses) {
    if (judged.verdict != Verdict::Fail) return judged.verdict == Verdict::Pass;
    return std::ranges::all_of(judged.faults, [&](const Fault& fault) {
      return std::ranges::count(near_misses, fault.tensor, &Fault::tensor) == 0 &&
             std::ranges::count(context_.check_gradients().faults, fault.tensor, &Fault::tensor) >
                 0;
    });
  }

  CheckContext& context_;
  int input_count_;
  properties::Findings findings_;
};

PropertyResult check_layouts(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  const Promises promises = test_case.operation().promises(test_case.dtype(), context.device());
  if (promises.layouts.empty() && promises.upstream_layouts.empty())
    return PropertyResult::skipped("the kernel promises no other layout; see with_layouts()");
  const auto is_finite = [](const Tensor& tensor) { return tensor.non_finite_positions().empty(); };
  if (!std::ranges::all_of(context.gradients(), is_finite))
    return PropertyResult::inconclusive(
        "the gradient is not finite with contiguous tensors; mend that first");
  LayoutCheck check(context);
  for (const Layout layout : promises.layouts) check.try_layout(layout);
  for (const Layout layout : promises.upstream_layouts) check.try_upstream_layout(layout);
  return check.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::LayoutInvariance(BuiltIn{"LayoutInvariance",
                                                                            check_layouts});

}  // namespace gradcheck
