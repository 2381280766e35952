// What a property works with.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/op/kernel_results.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

/// One case on one device, after its kernels have run once. Lists of tensors are by input or by
/// output, and in the case's dtypes. An input that gets no gradient has an empty one. A complex
/// tensor is in its real form, with a last axis for the two parts.
class CheckContext {
 public:
  /// An op with one input and one output, of any shape, to apply after one of the case's outputs.
  using Followers = std::vector<std::optional<Op>>;

  CheckContext(const CheckContext&) = delete;
  CheckContext& operator=(const CheckContext&) = delete;
  ~CheckContext();

  const GradientTestCase& test_case() const;
  Device device() const;
  /// A generator of the case's seed. Take a stream of it, named after the property.
  Random random() const;

  const std::string& input_name(int input) const;
  const std::string& output_name(int output) const;
  const Domain& domain(int input) const;
  bool input_is_complex(int input) const;
  bool output_is_complex(int output) const;
  /// The inputs that get a gradient.
  std::vector<int> differentiable_inputs() const;
  DType gradient_dtype(int input) const;
  /// Whether any gradient has an element to look at.
  bool has_gradient_elements() const;

  const std::vector<Tensor>& inputs() const;
  const std::vector<Tensor>& upstream() const;
  /// From the forward kernel, or else the reference's, rounded.
  const std::vector<Tensor>& outputs() const;
  /// Ends the property: as a failure if the kernel handed over a gradient of the wrong shape or
  /// dtype, as inconclusive if an output overflows its dtype and a gradient is not finite, and as
  /// skipped if there is no backward kernel.
  const std::vector<Tensor>& gradients() const;
  /// All that the first run gave.
  const KernelResults& results() const;
  /// Unlike the three above, the next four copy no tensor from the device. The first ends the
  /// property as gradients() does.
  bool has_finite_results() const;
  const std::vector<std::string>& stray_writes() const;
  const std::vector<std::string>& changed_tensors() const;
  /// Sentences on gradients of the wrong shape or dtype.
  std::vector<std::string> shape_faults() const;
  /// Whether the kernel left an element of gradients() as it found it.
  bool is_unwritten(int input, Index position) const;

  /// Runs the kernels again, with another upstream gradient. Ends the property as gradients() does.
  std::vector<Tensor> backward(const std::vector<Tensor>& upstream);
  /// Likewise, with other options, and at other values.
  KernelResults run(const KernelOptions& options);
  KernelResults run_at(const std::vector<Tensor>& inputs, const std::vector<Tensor>& upstream,
                       const KernelOptions& options = {});
  /// Runs the JVP kernel, and gives the outputs' tangents.
  std::vector<Tensor> jvp(const std::vector<Tensor>& tangents);
  SecondGradients double_backward(const std::vector<Tensor>& cotangents);
  /// Runs the op's kernels for another device, at inputs() and upstream().
  std::vector<Tensor> gradients_on(Device other);
  /// Runs another op's backward kernel, at one input and one upstream gradient: on this device, or
  /// on the CPU if it has no kernel here.
  Tensor backward_of(const Op& other, const Tensor& input, const Tensor& upstream);

  /// Other values for an input, from its domain.
  Tensor draw_input(int input, Random random) const;
  /// Directions along which the op is smooth: they are zero on kinks, and keep ties and
  /// constraints.
  std::vector<Tensor> draw_tangents(Random random);
  /// The same, but tied elements on kinks move as one. Nothing if there are none.
  std::optional<std::vector<Tensor>> draw_tangents_through_ties(Random random);
  /// The true outputs, in f64. Nothing if the op has neither a reference nor an f64 forward.
  std::optional<std::vector<Tensor>> true_outputs(const std::vector<Tensor>& inputs);
  /// The true gradient at some elements. Nothing where there is no way to find it.
  std::vector<std::optional<double>> true_gradient(int input, const std::vector<Index>& positions);

  /// Judges gradients() against finite differences, and then the kernel at sparse upstream
  /// gradients and with constant inputs varied. The work is done once.
  const PropertyResult& check_gradients();
  /// Runs the kernels at other inputs, and judges those gradients.
  [[nodiscard]] PropertyResult check_gradients_at(const std::vector<Tensor>& inputs);
  /// Judges gradients that run_at() gave.
  [[nodiscard]] PropertyResult check_gradients_at(const std::vector<Tensor>& inputs,
                                                  const std::vector<Tensor>& upstream,
                                                  const std::vector<Tensor>& gradients);
  /// As check_gradients_at(), but each element relative to its own size. Skipped if none could be
  /// resolved.
  [[nodiscard]] PropertyResult check_relative_accuracy(const std::vector<Tensor>& inputs);
  /// Judges outputs() against the true ones. Skipped unless both a kernel and a truth exist.
  [[nodiscard]] PropertyResult check_outputs();
  /// Judges the op followed by `followers`, whose backward kernels turn upstream() into `middle`.
  /// The budget is twice the usual, for two kernels' rounding, and no finer than the outputs'
  /// dtype, which the gradient passes through.
  [[nodiscard]] PropertyResult check_composed_gradients(const std::vector<Tensor>& middle,
                                                        const Followers& followers);
  [[nodiscard]] PropertyResult check_tangents(const std::vector<Tensor>& tangents,
                                              const std::vector<Tensor>& output_tangents);
  /// Judges what double_backward() gave for the upstream gradients, which is a JVP too.
  [[nodiscard]] PropertyResult check_upstream_gradients(
      const std::vector<Tensor>& cotangents, const std::vector<Tensor>& upstream_gradients);
  /// Judges the gradient of sum(cotangents * gradients()), at twice the usual budget.
  [[nodiscard]] PropertyResult check_second_gradients(const std::vector<Tensor>& cotangents,
                                                      const std::vector<Tensor>& second_gradients);

  /// Judges whether two runs give the same gradients for `inputs`, within two error budgets. The
  /// tensors may have any dtype. `what` completes "3 of 128 elements".
  [[nodiscard]] PropertyResult compare_gradients(const std::vector<Tensor>& actual,
                                                 const std::vector<Tensor>& expected,
                                                 const std::vector<int>& inputs,
                                                 const std::string& what);
  /// Likewise for the outputs, which another order of summation may part further.
  [[nodiscard]] PropertyResult compare_outputs(const std::vector<Tensor>& actual,
                                               const std::vector<Tensor>& expected,
                                               const std::string& what);
  /// Judges whether upstream() . output_tangents is gradients() . tangents.
  [[nodiscard]] PropertyResult compare_modes(const std::vector<Tensor>& tangents,
                                             const std::vector<Tensor>& output_tangents);
  /// The error above which a gradient element fails, if it and its terms are of size `magnitude`.
  double failing_budget(int input, Index position, double magnitude);
  /// The same, or less for an ill-conditioned element. An error between the two is inconclusive.
  double passing_budget(int input, Index position, double magnitude);

 private:
  friend class GradientTestCase;
  struct State;

  CheckContext(const GradientTestCase& test_case, const detail::Instance& instance, Device device);
  /// Gives a remark if it scaled the upstream gradient.
  std::string run_kernels();
  PropertyResult check_directional(const std::vector<Tensor>& tangents,
                                   const std::vector<Tensor>& output_tangents, bool are_of_jvp);
  Index evaluations() const;
  std::optional<Device> probe_device() const;

  std::unique_ptr<State> state_;
};

}  // namespace gradcheck
