// gradcheck devices
#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/harness.hpp>

namespace gradcheck::cli {

ExitStatus devices() {
  const HardwareHarness harness;
  for (const DeviceTestTarget& target : harness.targets()) {
    print(fmt::format("{:<7} {:<11}  {}\n", target.name,
                      target.available ? "available" : "unavailable",
                      target.available ? target.description : target.reason));
  }
  return kPassed;
}

}  // namespace gradcheck::cli
