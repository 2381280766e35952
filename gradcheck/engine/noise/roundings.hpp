// The roundings that a kernel cannot help. Each is measured in the same way: the kernels run again
// with some values moved, and the results show the effect. Private.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <gradcheck/engine/noise/intermediate_rounding.hpp>
#include <gradcheck/engine/noise/stored_rounding.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

/// It runs no kernel until it is asked.
class Roundings {
 public:
  enum class Source : std::uint8_t {
    Cancellation,   ///< Terms that nearly cancel, as in p - 1, leave their own rounding.
    Jitter,         ///< So do those that cancel at any inputs, as in a norm over two elements.
    NarrowTerms,    ///< A fused kernel sums rounded terms, which may cancel in one element.
    StoredValues,   ///< A backward kernel reads rounded outputs and saved values.
    Intermediates,  ///< A composite op rounds what it passes between its kernels.
    CrossedKinks,   ///< That rounding may move a value across a kink.
  };
  /// From the cheapest to measure.
  static constexpr std::array kSources{Source::Cancellation,  Source::Jitter,
                                       Source::NarrowTerms,   Source::StoredValues,
                                       Source::Intermediates, Source::CrossedKinks};

  /// For the tensors that `rerun` gives, which are about as large as `scale` where nothing cancels.
  /// The kernels must outlive this.
  Roundings(const CaseKernels& kernels, Rerun rerun, double scale, Random random);
  /// For the gradients. The upstream gradient must outlive this too.
  Roundings(const CaseKernels& kernels, const std::vector<Tensor>& upstream, Random random);
  static Roundings of_outputs(const CaseKernels& kernels, const std::vector<Tensor>& upstream,
                              Random random);

  /// Nothing if the op has no such rounding, or if it is too small to explain `wrong`. That is
  /// empty if no single element is to blame. `typical` is the size of a true element.
  std::optional<Effect> effect(Source source, int tensor, const Tensor& result,
                               std::span<const WrongElement> wrong, double typical);

  /// For a sparse upstream gradient, which serves to find wrong terms, and not to measure accuracy.
  void allow_for_narrow_terms() { allows_narrow_terms_ = true; }

  double scale() const { return scale_; }

 private:
  enum class Tensors : std::uint8_t { Gradients, Outputs, Others };
  /// Gives an input's new value at a position, from all its values.
  using Move = std::function<double(const InputSlot&, const std::vector<double>&, Index position,
                                    Index draw)>;
  using Runs = std::vector<std::vector<Tensor>>;

  std::optional<Effect> of_cancellation(int tensor, const Tensor& result,
                                        std::span<const WrongElement> wrong);
  std::optional<Effect> of_jitter(int tensor, const Tensor& result,
                                  std::span<const WrongElement> wrong);
  std::optional<Effect> of_narrow_terms(const Tensor& result, std::span<const WrongElement> wrong,
                                        double typical) const;
  double gain_of(int input) const;
  /// Fills `runs`, once, with the results at the inputs that each draw gives.
  void run_at(Index draws, const Move& move, std::optional<Runs>& runs) const;

  const CaseKernels& kernels_;
  Rerun rerun_;
  double scale_;
  Tensors tensors_ = Tensors::Others;
  bool allows_narrow_terms_ = false;
  Random random_;
  /// The results with each input's elements in other places, and with each a few steps off.
  std::optional<Runs> elsewhere_;
  std::optional<Runs> jittered_;
  std::optional<StoredRounding> stored_;
  std::optional<IntermediateRounding> intermediates_;
};

}  // namespace gradcheck::detail
