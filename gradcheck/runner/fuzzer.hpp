// Searches for the shapes, attributes, layouts and values that break an op's kernels.
#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

/// A value. Each `with_` gives a changed copy. It runs the kernels in this process, so one that
/// crashes takes it along; `gradcheck fuzz` does the same search in worker processes.
class GradientFuzzer {
 public:
  explicit GradientFuzzer(Op operation);

  /// How many cases to draw, over all dtypes and devices. 1,000 if there is no time limit.
  [[nodiscard]] GradientFuzzer with_cases(Index cases) const;
  /// When to stop. Shrinking may take a tenth of this more, or 2 s.
  [[nodiscard]] GradientFuzzer with_time(std::chrono::duration<double> time) const;
  /// The same seed gives the same cases on any machine.
  [[nodiscard]] GradientFuzzer with_seed(std::uint64_t seed) const;
  /// By default, each one that has a backward kernel.
  [[nodiscard]] GradientFuzzer with_dtypes(std::vector<DType> dtypes) const;
  [[nodiscard]] GradientFuzzer with_devices(std::vector<Device> devices) const;
  /// Holds an attribute at one value.
  [[nodiscard]] GradientFuzzer with_attr(const std::string& name, const AttrValue& value) const;
  /// Checks one more property in every case.
  [[nodiscard]] GradientFuzzer with_property(const GradientProperty& property) const;
  [[nodiscard]] GradientFuzzer with_config(const GradientCheckConfig& config) const;
  /// The most elements of a case's inputs and outputs together.
  [[nodiscard]] GradientFuzzer with_max_elements(Index elements) const;
  /// About how large inputs get, and how small. By default 2^16, or up to a domain's bounds.
  [[nodiscard]] GradientFuzzer with_magnitude(double largest) const;
  /// Saves each failure there as a replay file. By default none is saved.
  [[nodiscard]] GradientFuzzer with_output_folder(std::string path) const;

  /// A result for each dtype and device, and then one for each distinct failure, shrunk.
  [[nodiscard]] std::vector<Result> run() const;

  friend std::ostream& operator<<(std::ostream& stream, const GradientFuzzer& fuzzer);

 private:
  Op operation_;
  std::optional<Index> cases_;
  std::optional<std::chrono::duration<double>> time_;
  std::uint64_t seed_ = 0;
  std::vector<DType> dtypes_;
  std::vector<Device> devices_;
  Attrs attrs_;
  std::vector<GradientProperty> properties_;
  GradientCheckConfig config_;
  std::optional<Index> max_elements_;
  std::optional<double> magnitude_;
  std::string folder_;
};

/// The case of a replay file, for the op as it is now. `properties` are those of your own that the
/// file names.
GradientTestCase load_replay(const std::string& path, const Op& operation,
                             const std::vector<GradientProperty>& properties = {});

}  // namespace gradcheck
