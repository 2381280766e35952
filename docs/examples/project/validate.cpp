// Checks many ops without a test framework.
#include <iostream>

#include <gradcheck/gradcheck.hpp>

int main() {
  using namespace gradcheck;
  const std::vector<Result> results = GradientValidator()
                                          .with_dtypes({DType::F64, DType::BF16})
                                          .with_config("softmax", GradientCheckConfig::strict())
                                          .validate_all();
  for (const Result& result : results) std::cout << summary(result) << '\n';
  return overall_verdict(results) == Verdict::Pass ? 0 : 1;
}
