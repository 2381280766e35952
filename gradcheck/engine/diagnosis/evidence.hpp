// A wrong gradient, what is known of its truth, and the means to learn more. Private.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/diagnosis/clues.hpp>

namespace gradcheck::detail {

/// The gradient that failed, and how it came about.
struct FailedGradient {
  Oracle& oracle;
  ErrorModel& model;
  const Signature& signature;
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& upstream;
  int input;
  const Tensor& gradient;
  /// The same gradient from another run of the kernels: at other inputs, unless those are null.
  /// Empty if the kernels alone did not give it.
  std::function<Tensor(const std::vector<Tensor>* inputs, const std::vector<Tensor>& upstream)>
      rerun{};
  /// Otherwise it may be of another layout, or a mean over seeds, and a rerun says nothing of it
  /// unless it gives the same.
  bool is_of_plain_run = false;
  /// The upstream gradient is mostly zeros, so it decides which elements are wrong.
  bool is_sparse = false;
};

/// A tensor that has a value for each element of the gradient, if need be by broadcasting.
struct Feature {
  enum class Kind : std::uint8_t { Input, Integers, Output, Upstream };

  std::string name;
  Kind kind;
  /// It has the gradient's shape.
  bool is_elementwise;
  std::function<double(Index element)> at;
};

class Evidence {
 public:
  Evidence(const FailedGradient& failed, Clues clues);
  Evidence(const Evidence&) = delete;
  Evidence& operator=(const Evidence&) = delete;
  ~Evidence();

  const FailedGradient& failed() const { return failed_; }
  const Shape& shape() const { return failed_.gradient.shape(); }
  Random random() const { return failed_.oracle.problem().random.stream("diagnosis"); }
  /// The input itself comes first.
  const std::vector<Feature>& features() const { return features_; }
  /// Otherwise the wrong elements are those that are not, and no truth is known.
  bool is_finite() const { return is_finite_; }
  bool is_by_element() const { return clues_.is_by_element; }
  /// "axis 1", or for a complex tensor's last "the two parts".
  std::string name_axis(int axis) const;

  const Knowns& known() const { return clues_.known; }
  bool knows(Index element) const { return tried_.contains(element); }
  /// Takes the elements in order, and leaves out those that would need more than `probes`.
  void learn(std::span<const Index> elements, Index probes);
  /// Draws a sample, unless there is one.
  void sample();

  /// These take a few evaluations, once.
  const Blocks& blocks();
  const Survey& survey();

 private:
  struct Instruments;

  Instruments& instruments();
  void measure(std::span<const Index> elements, bool are_sampled);

  const FailedGradient& failed_;
  Clues clues_;
  bool is_finite_ = true;
  std::unordered_set<Index> tried_;
  std::vector<Feature> features_;
  std::unique_ptr<Instruments> instruments_;
};

/// Up to `count` of the elements that use over half of their budgets, the worst first.
Knowns worst_of(const Knowns& known, Index count);
/// Up to `count` of them, evenly from the first to the last.
Knowns some_of(const Knowns& known, Index count);
template <class Test>
Knowns those_of(const Knowns& known, const Test& test) {
  Knowns chosen;
  std::ranges::copy_if(known, std::back_inserter(chosen), test);
  return chosen;
}

}  // namespace gradcheck::detail
