// What the properties that compare one kernel result with another share.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck::properties {

/// The gradients at an upstream gradient whose every element is `change(value, dtype, random)`.
template <class Change>
std::vector<Tensor> backward_with(CheckContext& context, Random random, const Change& change) {
  std::vector<Tensor> upstream = context.upstream();
  for (Index k = 0; k < std::ssize(upstream); ++k) {
    const DType dtype = upstream[k].dtype();
    if (!is_float(dtype)) continue;
    std::vector<double> values = upstream[k].values();
    const Random of_output = random.stream(k);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = change(values[i], dtype, of_output.uniform(i));
    upstream[k] = Tensor(dtype, upstream[k].shape(), values);
  }
  return context.backward(upstream);
}

/// Compares gradients that would be equal but for rounding, and sums up.
class Agreement {
 public:
  Agreement(CheckContext& context, Random random) : context_(context), random_(random) {}

  /// `budgets` is how many of the element's error budgets the two may lie apart. `what` completes
  /// "3 of 128 elements".
  void compare(int input, const std::vector<double>& actual, const std::vector<double>& expected,
               double budgets, const std::string& what);

  /// Two runs of one kernel, at some inputs. They may be two budgets apart. Tensors with the same
  /// bits agree, NaN or not.
  void compare(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
               const std::vector<int>& inputs, const std::string& what);
  void compare_outputs(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                       const std::string& what);

  PropertyResult result() const;

 private:
  /// Runs the kernels a few more times, to see how large each element's terms are.
  void measure_terms();

  CheckContext& context_;
  Random random_;
  std::vector<std::vector<double>> term_sizes_;
  std::vector<Fault> faults_;
  std::string doubt_;
};

}  // namespace gradcheck::properties
