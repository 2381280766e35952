// Tests f64 gradients along two lines that move every element of many inputs at once. Such
// gradients have no rounding for a fault to hide in, so eight evaluations test them all. Private.
#pragma once

#include <map>

#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// An f64 gradient, which is finite.
struct JointClaim {
  DeviceArray<double> gradient;
  /// The size of a typical element.
  double typical;
  /// The error of the differences that is of any use, relative to that.
  double coarsest_error;
};

/// By input.
using JointClaims = std::map<int, JointClaim>;

/// What the lines show of one claim.
struct JointFit {
  enum class Kind : std::uint8_t {
    Confirmed,
    Unresolved,    ///< Noise or a kink hides it.
    Contradicted,  ///< It is wrong, or another of the claims is.
  };

  Kind kind = Kind::Unresolved;
  /// The most that an element can be off by, relative to a typical one.
  double error = HUGE_VAL;
  /// The residual that noise does not explain, as a share of the tolerance.
  double tolerance_used = 0;
};

using JointFits = std::map<int, JointFit>;

/// The first line is short, and measures the noise. The second is as long as that noise calls for.
class JointLines {
 public:
  /// An element may be off by `tolerance` of a typical one. The lines leave out an input that has
  /// no room for them, and stop early if they can confirm nothing.
  JointLines(Oracle& oracle, const JointClaims& claims, double tolerance);

  const Executor& executor() const { return executor_; }
  /// Those that move.
  std::vector<int> inputs() const;
  /// The outputs' slopes do not depend on the upstream gradient, so any may be given that is zero
  /// where the first was. `claims` has each input that moves.
  JointFits fit(const DeviceArray<double>& upstream, const JointClaims& claims) const;

 private:
  struct Line {
    Random random;
    /// By input.
    std::map<int, double> steps{};
    /// Per output, over one step.
    DeviceArray<double> slopes{};
  };

  struct Reading {
    double residual;
    /// A bound on the residual of a right gradient.
    double noise;
  };

  /// Gives the deviation of each output's noise.
  static DeviceArray<double> walk(Oracle& oracle, Line& line);
  Reading read(const Line& line, const DeviceArray<double>& upstream,
               const JointClaims& claims) const;
  static bool resolves(const Reading& reading, const JointClaim& claim, double step);
  bool agrees(const Reading& reading, double noise_factor, double effect) const;

  Executor executor_;
  double tolerance_;
  Line short_;
  /// It has its steps even if it was not walked.
  Line long_;
  DeviceArray<double> noise_;
};

}  // namespace gradcheck::detail
