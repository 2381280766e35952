#include <gradcheck/core/text.hpp>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("an illegal access on the GPU is an error that names it, and costs one case") {
  NEEDS_GPU();
  const Outcome outcome =
      run_gradcheck("check --plugin " + detail::shell_word(plugin_path("illegal_access_ops")));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Mentions("the backward kernel failed on cuda: cudaErrorIllegalAddress") &&
                              !Mentions("an earlier kernel left the GPU unusable") &&
                              Mentions(" 2 error"));
}

}  // namespace
}  // namespace gradcheck::testing
