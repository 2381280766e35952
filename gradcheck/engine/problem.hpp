// What the engine differentiates: the scalar sum(upstream * forward(inputs)). Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/core/random.hpp>
#include <gradcheck/op/precise_forward.hpp>

namespace gradcheck::detail {

/// One input, in double.
struct Variable {
  Variable(const InputSlot& slot, const Tensor& tensor);

  Index size() const { return shape.size(); }
  /// How far an element can move up (side 1) or down (side -1) and stay inside the domain.
  double room(Index element, double side) const;
  /// The length that an element's steps are measured against.
  double reach(Index element) const;
  /// `side`, unless the domain's edge is close on that side and the other has more room.
  double inward(Index element, double side) const;

  std::string name;
  Shape shape;
  std::vector<double> values;
  bool differentiable;
  double lower;
  double upper;
  /// The typical magnitude of the values, or 1 if they are all zero.
  double typical;
  /// The same, unless many values are far smaller.
  double least_reach;
};

struct Problem {
  Problem(const Signature& signature, PreciseForward forward, const std::vector<Tensor>& inputs,
          const std::vector<Tensor>& upstream, Random random);

  /// Inputs and outputs together: a measure of what one evaluation costs.
  Index size() const;
  /// "output0[3, 5]", for a position in `upstream`.
  std::string name_output(Index position) const;

  std::vector<Variable> inputs;
  std::vector<Slot> outputs;
  /// For all outputs, end to end. Zero at an integer output.
  std::vector<double> upstream;
  PreciseForward forward;
  Random random;
};

}  // namespace gradcheck::detail
