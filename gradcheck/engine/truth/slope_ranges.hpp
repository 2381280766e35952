// The slopes that each output has along one direction, on the smooth pieces that meet at the
// inputs. At a kink, any value between the least and the greatest is valid. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/truth/estimate.hpp>
#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

/// Per input, per element: a move as long as the element's reach. Empty for an input that stays.
using Displacement = std::vector<std::vector<double>>;

/// A range of weighted outputs, or a sum of such ranges.
struct SlopeRange {
  void merge(const SlopeRange& other);
  /// It is wider than `budget` because of a kink.
  bool is_kink(double budget) const {
    return !is_singular && (kink_width > budget || is_incomplete);
  }
  /// Its middle, with an error that reaches both ends and covers their noise.
  Estimate estimate() const;
  /// How far a value lies outside it, noise aside.
  double distance_to(double value) const;
  /// Its nearest end, or the value itself.
  double nearest_to(double value) const;

  double lowest = 0;
  double highest = 0;
  double squared_noise = 0;
  /// The part of its width that kinks make.
  double kink_width = 0;
  /// A slope changes with the step, as at a jump or a pole.
  bool is_singular = false;
  /// A long step crossed a piece that no short one has met, as at a median of many ties. Or
  /// parting the ties makes the output jump, as a mode does.
  bool is_incomplete = false;
};

/// Works on the host, and keeps only what moves.
class SlopeRanges {
 public:
  /// With this many looks, a piece that one in four nearby points lies on is missed once in 10^6.
  static constexpr Index kMostLooks = 48;

  /// The first few also take a long step each way. That many find a piece as narrow as a clamp's
  /// between two equal bounds, but once in 4,000. The rest make that once in 10^6.
  static constexpr Index kLongLooks = 12;

  /// Relative to an element's reach.
  static double short_step(const Noise& noise);

  /// Starts with the two one-sided slopes.
  SlopeRanges(Oracle& oracle, const Displacement& direction, const Noise& noise);

  /// Adds the slopes at one more nearby point. One-sided slopes do not bound those of a sort.
  void look_nearby();
  Index looks() const { return looks_; }

  SlopeRange of_output(Index output) const;
  SlopeRange total() const;
  /// Whether no other output has had a slope.
  bool moves_only(std::vector<Index> outputs) const;
  /// The sum over some outputs. Where each piece moves just one of them, as in a sort, it is the
  /// range of that one's slope, since their extremes cannot occur together.
  SlopeRange of_outputs(const std::vector<Index>& outputs) const;

 private:
  /// Values that are not zero, in the order of their positions.
  using Sparse = std::vector<std::pair<Index, double>>;

  struct Bounds {
    struct Entry {
      Index output;
      double lowest = 0;
      double highest = 0;
    };

    void widen(const Sparse& slopes);
    Entry of(Index output) const;

    /// Of the outputs that have had a slope, in order.
    std::vector<Entry> entries;
    bool has_piece = false;
  };

  /// Inputs, and the outputs there. The host can read both.
  struct Place {
    Evaluator::Point inputs;
    DeviceArray<double> outputs;
  };

  static double value_at(const Sparse& values, Index position);
  DeviceArray<double> outputs_at(const Evaluator::Point& point) const;
  /// These two give nothing if the step would leave the domain.
  std::optional<DeviceArray<double>> outputs_after(const Place& from, double step) const;
  std::optional<Sparse> slopes(const Place& from, double step) const;
  void mark_unweighted_kinks();
  void mark_singular(const Sparse& near, const Sparse& far);
  void mark_jumps_to(const double* nearby_outputs);
  bool is_on_one_piece(const Place& from, const Sparse& found) const;
  void add_piece(const Sparse& slopes);
  bool differ(double a, double b, Index output) const;
  bool differ_beyond_curvature(double a, double b, Index output) const;

  Oracle& oracle_;
  /// Per input.
  std::vector<Sparse> direction_;
  Place here_;
  DeviceArray<double> upstream_;
  DeviceArray<double> noise_;
  double relative_noise_;
  double short_step_;
  /// How far the nearby points lie.
  double distance_;
  Bounds one_sided_;
  Bounds short_;
  Bounds long_;
  /// Per short step: the outputs' slopes.
  std::vector<Sparse> pieces_;
  std::vector<bool> is_singular_;
  std::vector<bool> jumps_nearby_;
  bool has_unweighted_kink_ = false;
  Index looks_ = 0;
};

}  // namespace gradcheck::detail
