// True gradient elements to many digits of their own size, however small, by differences in Real.
// Private.
#pragma once

#include <memory>
#include <vector>

#include <gradcheck/engine/truth/blocks.hpp>
#include <gradcheck/engine/truth/estimate.hpp>

namespace gradcheck::detail {

class RelativeTruths {
 public:
  /// At most one element of each block.
  using Probe = std::vector<Index>;

  /// The oracle is on the host and has Real. Its inputs show the blocks, and the truths are at
  /// `point`. The arguments must outlive this.
  RelativeTruths(Oracle& oracle, int input, const HostPoint& point);

  const Blocks& blocks() const { return blocks_; }
  /// An estimate's error is infinite at a kink, and where an output is beyond its dtype's range.
  std::vector<Estimate> measure(const Probe& probe) const { return measure(*here_, probe); }
  /// How far each of those moves when the inputs move by `shift` of themselves, which is the same
  /// in each call. Infinite where that is a good part of it.
  std::vector<double> drifts(const Probe& probe, const std::vector<Estimate>& truths, double shift);

 private:
  std::unique_ptr<Evaluator> evaluator_at(const HostPoint& point) const;
  std::vector<Estimate> measure(Evaluator& evaluator, const Probe& probe) const;
  Estimate sum_changes(Index element, const std::vector<double>& ahead,
                       const std::vector<double>& behind) const;

  Oracle& oracle_;
  const Problem& problem_;
  int input_;
  const HostPoint& point_;
  Blocks blocks_;
  std::unique_ptr<Evaluator> here_;
  std::vector<double> outputs_;
  std::vector<DType> output_dtypes_;
  std::vector<std::unique_ptr<Evaluator>> shifted_;
};

}  // namespace gradcheck::detail
