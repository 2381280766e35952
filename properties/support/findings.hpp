// Gathers the parts of a property into one result.
#pragma once

#include <string>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck::properties {

class Findings {
 public:
  /// `circumstance` opens the part's message and the description of each fault: "with ties".
  void add(PropertyResult part, const std::string& circumstance = "");
  /// Where two runs give other gradients or outputs. `what` completes "3 of 128 elements".
  void add_differences(CheckContext& context, const KernelResults& actual,
                       const KernelResults& expected, const std::string& what);
  /// Stray writes, and changed tensors.
  void add_memory_faults(const std::vector<std::string>& stray_writes,
                         const std::vector<std::string>& changed_tensors,
                         const std::string& circumstance);
  void add_memory_faults(const KernelResults& results, const std::string& circumstance) {
    add_memory_faults(results.stray_writes, results.changed_tensors, circumstance);
  }

  /// The greatest of the parts' verdicts, and the coarsest resolution if that is a pass.
  PropertyResult result() const;

 private:
  PropertyResult whole_ = PropertyResult::skipped("");
};

/// For two runs of one kernel, whose gradients agree if they have the same bits, NaN or not.
PropertyResult compare_runs(CheckContext& context, const KernelResults& actual,
                            const KernelResults& expected, std::vector<int> inputs,
                            const std::string& what);

/// Runs the kernels a few more times as they ran for `first`, and fails if that gives other
/// results. With `right`, only if it gives those: a kernel that misreads a layout may well read
/// changing memory.
std::optional<PropertyResult> find_race(CheckContext& context, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& upstream,
                                        const KernelOptions& options, const KernelResults& first,
                                        const KernelResults* right = nullptr);

/// a x + b y, in f64.
Tensor combination(double a, const Tensor& x, double b, const Tensor& y);

bool has_nonzero(const std::vector<Tensor>& tensors);

/// Adds to a fault's description the value that `inputs` have at its worst element.
void name_worst_input(const CheckContext& context, const std::vector<Tensor>& inputs, Fault& fault);

}  // namespace gradcheck::properties
