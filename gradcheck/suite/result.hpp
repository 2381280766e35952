// What a check found.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/verdict.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck {

/// The verdict on one property.
struct PropertyResult {
  static PropertyResult pass(std::string remark = "");
  static PropertyResult fail(std::string why);
  static PropertyResult inconclusive(std::string why);
  /// For a property that has nothing to look at in this case.
  static PropertyResult skipped(std::string why);
  /// A pass if there are none.
  static PropertyResult from_faults(std::vector<Fault> faults);

  /// Filled in from the property.
  std::string name{};
  Verdict verdict = Verdict::Inconclusive;
  std::string message{};
  std::optional<double> resolution{};
  std::vector<Fault> faults{};
  /// For a gradient that passed: the largest error that was measured, as a share of its budget.
  std::optional<double> budget_used{};
  /// Why the engine could not decide, or where a fault showed, as a name that a program can count:
  /// "ill_conditioned". Empty if there is nothing to add to the verdict.
  std::string reason{};
  /// See Result.
  std::optional<double> coarse_resolution{};
};

/// What a result of the fuzzer stands for: all the cases of one kernel, or those of one failure.
struct FuzzRecord {
  Index cases = 0;
  Index passed = 0;
  /// With errors. The rest could not be decided.
  Index failed = 0;
  /// Only in a report of release 0.1: those of the rest that had failed, and were let off.
  Index excused = 0;
  /// Of a failure: where it is saved, if it is, and the C++ that builds its case.
  std::string file{};
  std::string code{};
  /// Of a kernel: about how large an input could be drawn. 0 if that is not known.
  double magnitude = 0;
};

/// The verdict on one case, on one device.
struct Result {
  bool passed() const { return verdict == Verdict::Pass; }
  /// Throws if the case had no such property.
  PropertyResult property(std::string_view name) const;

  /// The same from run to run.
  std::string id;
  std::string op;
  DType dtype = DType::F32;
  Device device = Device::cpu();
  std::vector<Shape> shapes;
  /// Those that differ from the op's defaults.
  Attrs attrs;
  std::uint64_t seed = 0;
  /// The coarser arithmetic that the op declares.
  std::optional<Arithmetic> arithmetic;
  std::optional<KnownLoss> known_loss;

  Verdict verdict = Verdict::Inconclusive;
  /// Why the case was not run, or a remark on how it was.
  std::string message;
  /// The smallest error in one element, relative to a typical element, that NumericalConsistency
  /// would have caught.
  std::optional<double> resolution;
  /// That of NumericalConsistency. It grows as a kernel gets less accurate.
  std::optional<double> budget_used;
  /// Calls of the reference, or of the f64 forward kernel that stands in for it.
  Index evaluations = 0;
  /// Where NumericalConsistency's finite differences were taken, if any were.
  std::optional<Device> probe_device;
  double seconds = 0;
  std::vector<PropertyResult> properties;
  /// A shell command that runs the case again, or C++ where the command cannot express it.
  std::string replay;
  std::optional<FuzzRecord> fuzz;
  /// For quantised operands: the resolution at the case's own inputs. `resolution` is then that at
  /// values which the format holds exactly.
  std::optional<double> coarse_resolution;
};

/// One line, which starts with the verdict.
std::string summary(const Result& result);
/// The summary, then each property's findings, and for anything but a pass the way to replay it.
std::string to_string(const Result& result);
std::ostream& operator<<(std::ostream& stream, const Result& result);

/// The gravest of the results' verdicts. `skipped` if there are none.
Verdict overall_verdict(const std::vector<Result>& results);

}  // namespace gradcheck
