// A few wrong elements, each as a sum of terms: one for each element of an upstream gradient.
// Private.
#pragma once

#include <map>

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

struct Term {
  /// In the output.
  Index position;
  /// The true slope of that element of the output. It is not zero.
  double slope;
};

/// One output's upstream gradient, by position.
using Upstream = std::function<double(Index)>;

/// Those of one output.
struct Terms {
  /// The upstream gradient that failed.
  const Tensor& upstream() const { return failed.upstream[output]; }
  const Shape& shape() const { return upstream().shape(); }
  /// "the upstream gradient", or that "of y" if there are several.
  std::string name() const;
  const std::vector<Term>& of(const Known& witness) const { return by_element.at(witness.element); }
  /// Whether the output has an element for each of the input's.
  bool is_elementwise() const { return shape() == failed.gradient.shape(); }

  /// The kernel's gradient for this upstream gradient of the output, and zeros for the others.
  Tensor kernel_at(const Upstream& upstream) const;

  /// Values with random signs, at the size of the upstream gradient that failed.
  Upstream signs() const;
  /// Whether `error_at` gives the witnesses' errors, and does so at those signs too: a sparse or a
  /// constant upstream gradient fits many a hypothesis.
  bool are_explained_by(const std::function<double(const Known&, const Upstream&)>& error_at,
                        double alternatives) const;

  const FailedGradient& failed;
  std::size_t output;
  Knowns witnesses;
  /// By witness, in the order of their positions.
  std::map<Index, std::vector<Term>> by_element{};
};

/// For each output that the witnesses reach. It takes one evaluation for each witness of a block.
std::vector<Terms> measure_terms(Evidence& evidence);

}  // namespace gradcheck::detail
