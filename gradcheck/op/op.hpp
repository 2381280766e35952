// The description of an op: its tensors, its reference and its kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <gradcheck/device/launch_error.hpp>
#include <gradcheck/op/call.hpp>
#include <gradcheck/op/domain.hpp>
#include <gradcheck/op/fuzz_shapes.hpp>
#include <gradcheck/op/promises.hpp>
#include <gradcheck/op/reference.hpp>

namespace gradcheck {

namespace detail {
struct OpDefinition;
}

/// Gives the outputs' shapes. Throws an Error that says what it expected if the inputs do not fit.
using ShapeRule = std::function<std::vector<Shape>(const std::vector<Shape>& inputs, const Attrs&)>;
using SavedShapeRule = std::function<Shape(const std::vector<Shape>& inputs, const Attrs&)>;

/// A precision that a kernel computes in although its tensors are wider.
enum class Arithmetic : std::uint8_t {
  F32,
  TF32,
  F16,
  BF16,
  // The rest are quantised: values are divided by a scale, and then rounded.
  FP8,    ///< Either 8-bit float, with a scale per tensor, row or block.
  MXFP8,  ///< The same, with a power of two per 32 values.
  MXFP4,  ///< 4-bit floats, with a power of two per 32 values.
  NVFP4,  ///< 4-bit floats, with an 8-bit scale per 16 values.
  Int8,
};
std::string to_string(Arithmetic arithmetic);

/// What a kernel quantises.
enum class Quantised : std::uint8_t {
  /// Its inputs and upstream gradients as they come, with scales from their largest magnitudes.
  Operands,
  /// Anything else too: a value that it has computed or rotated, or with a scale of its own.
  Intermediates,
};
std::string to_string(Quantised quantised);

/// Accuracy that a kernel is known to lose, and why that is accepted.
struct KnownLoss {
  /// What its budgets are multiplied by.
  double factor = 1;
  std::string reason;
};
/// "known loss of 40x: the angles are rounded to f32".
std::string to_string(const KnownLoss& loss);

/// A value that is cheap to copy. Each `with_` gives a changed copy.
class Op {
 public:
  explicit Op(std::string name);

  [[nodiscard]] Op with_name(std::string name) const;

  /// Declares the next input. Its dtype is the case's unless it, or its domain, has its own.
  /// An op that declares no input takes any number, named input0, input1 and so on.
  [[nodiscard]] Op with_input(std::string name, Domain domain = Domain::normal(),
                              std::optional<DType> dtype = std::nullopt) const;
  /// Replaces the domain of a declared input.
  [[nodiscard]] Op with_domain(const std::string& input, Domain domain) const;
  /// Gives a declared input's gradient another dtype than the input's.
  [[nodiscard]] Op with_gradient_dtype(const std::string& input, DType dtype) const;
  /// Makes a declared floating-point input a constant, which gets no gradient.
  [[nodiscard]] Op without_gradient(const std::string& input) const;
  /// For an op such as a comparison, which has no gradient to check.
  [[nodiscard]] Op as_not_differentiable() const;
  /// In a complex case, this declared input or output has the dtype of the parts.
  [[nodiscard]] Op with_real_tensor(const std::string& name) const;
  /// Declares the next output. An integer output gets no upstream gradient.
  [[nodiscard]] Op with_output(std::string name, std::optional<DType> dtype = std::nullopt) const;
  /// Declares a value that the forward pass keeps for the backward. By default it is f64 if an
  /// input is, and else f32.
  [[nodiscard]] Op with_saved(std::string name, SavedShapeRule shape,
                              std::optional<DType> dtype = std::nullopt) const;
  /// Declares an attribute and its default.
  [[nodiscard]] Op with_attr(const std::string& name, AttrValue default_value) const;
  /// Without a rule, every output has the inputs' broadcast shape.
  [[nodiscard]] Op with_shape_rule(ShapeRule rule) const;
  /// Adds shapes and attributes to check the op with when none are asked for.
  [[nodiscard]] Op with_example(std::vector<Shape> shapes, Attrs attrs = {}) const;
  [[nodiscard]] Op without_examples() const;
  /// For kernels that take one value of an attribute: it becomes the default, that of each example,
  /// and the only one that is fuzzed. An example whose shapes do not fit it is dropped.
  [[nodiscard]] Op with_fixed_attr(const std::string& name, const AttrValue& value) const;
  /// How the fuzzer draws shapes: one of FuzzShapes, or a function of a FuzzDraw.
  [[nodiscard]] Op with_fuzz_shapes(ShapeGenerator generator) const;
  /// The values that the fuzzer gives an attribute. Otherwise they are the generator's, or else
  /// both of a flag, or else the default and those of the examples.
  [[nodiscard]] Op with_attr_choices(const std::string& name, std::vector<AttrValue> values) const;

  /// The forward function, as `(auto in, auto out)` or `(auto in, auto out, const Attrs&)`. It is
  /// compiled for double and for Real, and called from several threads at once.
  template <class Function>
  [[nodiscard]] Op with_reference(const Function& function) const {
    return with_references(detail::make_reference<double>(function),
                           detail::make_reference<Real>(function));
  }
  /// A reference for one output, as a function of one scalar per input. Inputs are broadcast.
  template <class Function>
  [[nodiscard]] Op with_elementwise_reference(Function function) const {
    constexpr std::size_t kCount = detail::count_arguments<Function, double>();
    return with_reference([function](auto in, auto out) {
             detail::apply_elementwise(function, in, out[0], std::make_index_sequence<kCount>());
           })
        .with_arity(kCount);
  }
  /// The reference for cases with a complex tensor. Its scalars are std::complex of double or Real.
  /// A real input comes with no imaginary part, and a real output loses its own.
  template <class Function>
  [[nodiscard]] Op with_complex_reference(const Function& function) const {
    return with_complex_references(detail::make_reference<std::complex<double>>(function),
                                   detail::make_reference<std::complex<Real>>(function));
  }
  /// The function whose slopes the backward kernels claim to give, as a straight-through
  /// estimator's do. Its values are not compared. It is written as a reference is, or as
  /// `(auto in, auto out, const Attrs&, auto held)`, where `held` has the inputs as they are before
  /// finite differences move them: what is computed from those is detached.
  template <class Function>
  [[nodiscard]] Op with_surrogate(const Function& function) const {
    return with_surrogates(detail::make_surrogate<double>(function),
                           detail::make_surrogate<Real>(function));
  }
  /// Calls the reference only on the calling thread, one call at a time.
  [[nodiscard]] Op with_serial_reference() const;

  /// Adds or replaces a kernel. Without a reference, a forward kernel is differenced. A
  /// kernel for one GPU serves them all. Leave `errors` out: it finds the caller's CUDA runtime.
  [[nodiscard]] Op with_forward(DType dtype, Device device, const ForwardKernel& kernel,
                                detail::LaunchErrorSource errors = detail::take_launch_error) const;
  [[nodiscard]] Op with_forward(const std::vector<DType>& dtypes, Device device,
                                const ForwardKernel& kernel,
                                detail::LaunchErrorSource errors = detail::take_launch_error) const;
  [[nodiscard]] Op with_backward(
      DType dtype, Device device, const BackwardKernel& kernel,
      detail::LaunchErrorSource errors = detail::take_launch_error) const;
  [[nodiscard]] Op with_backward(
      const std::vector<DType>& dtypes, Device device, const BackwardKernel& kernel,
      detail::LaunchErrorSource errors = detail::take_launch_error) const;
  /// For the property ForwardMode, which needs no backward kernel.
  [[nodiscard]] Op with_jvp(const std::vector<DType>& dtypes, Device device,
                            const JvpKernel& kernel,
                            detail::LaunchErrorSource errors = detail::take_launch_error) const;
  /// For the property SecondOrder.
  [[nodiscard]] Op with_double_backward(
      const std::vector<DType>& dtypes, Device device, const DoubleBackwardKernel& kernel,
      detail::LaunchErrorSource errors = detail::take_launch_error) const;

  /// These four are promises about the backward kernels that the op has so far. One that is added
  /// or replaced later starts with none.
  [[nodiscard]] Op with_layouts(const std::vector<Layout>& layouts) const;
  [[nodiscard]] Op with_upstream_layouts(const std::vector<Layout>& layouts) const;
  [[nodiscard]] Op with_in_place(InPlace in_place) const;
  [[nodiscard]] Op with_determinism() const;
  /// Skips a property that is not a default one, for a reason that reports give.
  [[nodiscard]] Op with_exemption(const std::string& property, const std::string& reason) const;

  /// Keeps all but the kernels and what is said of them, to borrow a catalogue op's reference.
  [[nodiscard]] Op without_kernels() const;
  /// Lets the CPU kernels be called from several threads at once, until another one is added.
  [[nodiscard]] Op with_thread_safe_kernels() const;
  /// The backward kernels add to their gradients, which then start as zeros.
  [[nodiscard]] Op with_accumulation() const;
  /// The same for one input's gradient, as a weight's often is.
  [[nodiscard]] Op with_accumulation(const std::string& input) const;
  /// Judges gradients as no more precise than this. Every report says so. Quantised operands are
  /// then also tried at values that the format holds exactly, and judged at their own dtype.
  [[nodiscard]] Op with_arithmetic(Arithmetic arithmetic) const;
  [[nodiscard]] Op with_arithmetic(Arithmetic arithmetic, Quantised quantised) const;
  /// The kernels round up or down at random, by KernelCall::seed(). Their mean is judged too.
  [[nodiscard]] Op with_stochastic_rounding() const;
  /// Widens the budgets of the cases in one dtype by `factor`. Every report gives it, and the
  /// reason.
  [[nodiscard]] Op with_known_loss(DType dtype, double factor, const std::string& reason) const;

  const std::string& name() const;
  std::vector<std::string> input_names() const;
  const Attrs& default_attrs() const;
  const std::vector<Example>& examples() const;
  bool is_differentiable() const;
  /// Whether a case may have a complex dtype: the op has a reference or a kernel for one.
  bool takes_complex() const;
  /// The reasons, by the property's name.
  const std::map<std::string, std::string>& exemptions() const;
  /// The dtypes that have a backward kernel.
  std::vector<DType> dtypes() const;
  /// The devices that have a backward kernel for a dtype. The first GPU stands for them all.
  std::vector<Device> devices(DType dtype) const;
  /// A kernel, to wrap or to reuse. Empty if there is none.
  ForwardKernel forward(DType dtype, Device device) const;
  BackwardKernel backward(DType dtype, Device device) const;
  JvpKernel jvp(DType dtype, Device device) const;
  DoubleBackwardKernel double_backward(DType dtype, Device device) const;
  Promises promises(DType dtype, Device device) const;
  bool accumulates(int input) const;
  std::optional<KnownLoss> known_loss(DType dtype) const;

 private:
  friend struct detail::OpDefinition;

  [[nodiscard]] Op with_references(detail::Reference<double> in_double,
                                   detail::Reference<Real> in_real) const;
  [[nodiscard]] Op with_complex_references(detail::Reference<std::complex<double>> in_double,
                                           detail::Reference<std::complex<Real>> in_real) const;
  [[nodiscard]] Op with_surrogates(detail::Surrogate<double> in_double,
                                   detail::Surrogate<Real> in_real) const;
  [[nodiscard]] Op with_arity(std::size_t inputs) const;
  [[nodiscard]] Op changed(const std::function<void(detail::OpDefinition&)>& change) const;

  std::shared_ptr<const detail::OpDefinition> definition_;
};

/// "layer_norm(x, weight, bias; eps=1e-05)".
std::string to_string(const Op& op);
std::ostream& operator<<(std::ostream& stream, const Op& op);

}  // namespace gradcheck
