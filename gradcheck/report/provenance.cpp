#include <array>
#include <ctime>

#include <fmt/format.h>
#include <sys/utsname.h>

#include <gradcheck/core/version.hpp>
#include <gradcheck/report/provenance.hpp>

namespace gradcheck::detail {

Provenance Provenance::here_and_now() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%FT%TZ", gmtime_r(&now, &utc));
  utsname system{};
  uname(&system);
  return {.time = time.data(),
          .version = std::string(gradcheck::version()),
          .machines = {fmt::format("{} ({} {})", system.nodename, system.sysname, system.machine)}};
}

}  // namespace gradcheck::detail
