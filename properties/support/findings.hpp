// Gathers the parts of a property into one result.
#pragma once

#include <string>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck::properties {

class Findings {
 public:
  /// `circumstance` opens the part's message and the description of each fault: "with ties".
  void add(PropertyResult part, const std::string& circumstance = "");
  /// Stray writes, and changed tensors.
  void add_memory_faults(const KernelResults& results, const std::string& circumstance);

  /// The greatest of the parts' verdicts, and the coarsest resolution if that is a pass.
  PropertyResult result() const;

 private:
  PropertyResult whole_ = PropertyResult::skipped("");
};

bool has_nonzero(const std::vector<Tensor>& tensors);

/// Adds to a fault's description the value that `inputs` have at its worst element.
void name_worst_input(const CheckContext& context, const std::vector<Tensor>& inputs, Fault& fault);

}  // namespace gradcheck::properties
