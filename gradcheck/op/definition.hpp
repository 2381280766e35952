// What an Op holds. Private.
#pragma once

#include <map>
#include <set>

#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

struct Delegate;
struct OpComparisons;

struct InputDeclaration {
  std::string name;
  Domain domain = Domain::normal();
  std::optional<DType> dtype{};
  std::optional<DType> gradient_dtype{};
  bool constant = false;
  bool accumulates = false;
};

struct OutputDeclaration {
  std::string name;
  std::optional<DType> dtype{};
};

struct SavedDeclaration {
  std::string name;
  SavedShapeRule shape;
  std::optional<DType> dtype;
};

/// Either the two functions, or the kernel.
struct SurrogateDeclaration {
  Surrogate<double> in_double{};
  Surrogate<Real> in_real{};
  /// Gives it as OpDefinition::reference_kernel is, with its detached values held at these inputs.
  std::function<ForwardKernel(const std::vector<Tensor>&)> kernel_at{};
};

struct OpDefinition {
  using KernelKey = std::pair<DType, const Platform*>;

  static const OpDefinition& of(const Op& op) { return *op.definition_; }
  static Op changed(const Op& op, const std::function<void(OpDefinition&)>& change) {
    return op.changed(change);
  }
  /// Marks `op` as one that the command can find by its name: in `plugin`, or if that is empty,
  /// in the catalogue.
  static Op published(const Op& op, const std::string& plugin);

  /// Why its kernels cannot run on a device here. A delegate finds that out for itself.
  std::optional<std::string> why_unavailable(Device device) const {
    return delegate ? std::nullopt : device.why_unavailable();
  }
  /// Throws unless the op takes `count` inputs.
  void require_input_count(std::size_t count) const;
  /// The declaration of an input, which for an undeclared one is the default.
  InputDeclaration input(std::size_t index) const;

  std::string name;
  std::vector<InputDeclaration> inputs;
  /// The number of inputs, where the reference shows it.
  std::optional<std::size_t> arity;
  std::vector<OutputDeclaration> outputs;
  std::vector<SavedDeclaration> saved;
  Attrs attrs;
  ShapeRule shape_rule;
  std::vector<Example> examples;
  ShapeGenerator fuzz_shapes = FuzzShapes::like_examples();
  std::map<std::string, std::vector<AttrValue>> attr_choices;
  Reference<double> reference_in_double;
  Reference<Real> reference_in_real;
  Reference<std::complex<double>> complex_reference_in_double;
  Reference<std::complex<Real>> complex_reference_in_real;
  /// A reference that runs as an f64 kernel on the case's device does, and so has no Real.
  ForwardKernel reference_kernel;
  std::optional<SurrogateDeclaration> surrogate;
  std::set<std::string> real_tensors;
  std::map<KernelKey, ForwardKernel> forward;
  std::map<KernelKey, BackwardKernel> backward;
  std::map<KernelKey, JvpKernel> jvp;
  std::map<KernelKey, DoubleBackwardKernel> double_backward;
  std::map<KernelKey, Promises> promises;
  std::map<std::string, std::string> exemptions;
  std::optional<Arithmetic> arithmetic;
  /// Set if the arithmetic is a quantised one.
  std::optional<Quantised> quantised;
  bool rounds_stochastically = false;
  std::map<DType, KnownLoss> known_losses;
  bool differentiable = true;
  bool serial_reference = false;
  bool thread_safe_kernels = false;
  bool accumulates_all = false;
  /// Its kernels are chains of others, and move what they round in between as Frame::perturbation
  /// says.
  bool is_composite = false;
  /// Its kernels compute in memory of their own, and copy each result in whole. So results need no
  /// poison, and no later kernel can change them.
  bool copies_results = false;
  /// See PreciseForward::may_be_flat.
  bool may_be_flat = false;
  /// It has passed at drawn upstream gradients, so a case tries only its given one.
  bool has_passed = false;
  /// Each input's gradient is a block of a Jacobian. See jacobian_case().
  bool gives_jacobians = false;
  /// Checks a case of an op that a Python framework runs. Its kernels here only say which exist.
  std::shared_ptr<const Delegate> delegate;
  /// Those of an op that is a Diff.
  std::shared_ptr<const OpComparisons> comparisons;
  /// Set by published(), and cleared by any change.
  std::optional<std::string> source;
};

/// The same op, whose truth is then its own forward kernel.
inline Op without_reference(const Op& op) {
  return OpDefinition::changed(op, [](OpDefinition& definition) {
    definition.reference_in_double = nullptr;
    definition.reference_in_real = nullptr;
    definition.complex_reference_in_double = nullptr;
    definition.complex_reference_in_real = nullptr;
    definition.reference_kernel = nullptr;
  });
}

}  // namespace gradcheck::detail
