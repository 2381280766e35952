// What the engine differentiates: the scalar sum(upstream * forward(inputs)). Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/core/random.hpp>
#include <gradcheck/engine/passes/executor.hpp>
#include <gradcheck/op/precise_forward.hpp>

namespace gradcheck::detail {

/// One input, in double.
struct Variable {
  Variable(const Executor& executor, const InputSlot& slot, const Tensor& tensor);

  Index size() const { return shape.size(); }

  std::string name;
  Shape shape;
  bool differentiable;
  bool is_constrained;
  DeviceArray<double> values;
  Coordinates coordinates;
};

/// A variable's coordinates, over values that the host can read.
struct HostCoordinates : Coordinates {
  explicit HostCoordinates(const Variable& variable);
  HostCoordinates(const HostCoordinates&) = delete;
  HostCoordinates& operator=(const HostCoordinates&) = delete;

  /// A power of two near the element's reach, towards the inside of the domain.
  double unit_move(Index element) const;

 private:
  DeviceArray<double> on_host_;
};

struct Problem {
  /// `forward.in_double` must work on arrays in the executor's memory. The tensors must outlive
  /// this.
  Problem(const Executor& executor, const Signature& signature, PreciseForward forward,
          const std::vector<Tensor>& inputs, const std::vector<Tensor>& upstream, Random random);

  /// Inputs and outputs together: a measure of what one evaluation costs.
  Index size() const;
  Index output_count() const { return upstream.size(); }
  /// Whether the upstream gradient of a floating-point output has a zero.
  bool has_unweighted_output() const;
  /// "output0[3, 5]", for a position in `upstream`.
  std::string name_output(Index position) const;

  Executor executor;
  std::vector<Variable> inputs;
  std::vector<Slot> outputs;
  /// For all outputs, end to end. Zero at an integer output.
  DeviceArray<double> upstream;
  /// How many of those are not zero.
  Index weighted_outputs;
  PreciseForward forward;
  Random random;
};

}  // namespace gradcheck::detail
