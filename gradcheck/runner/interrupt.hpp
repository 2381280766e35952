// Ctrl-C, SIGTERM, SIGHUP and a closed pipe as a request to stop and report. Private.
#pragma once

namespace gradcheck::detail {

/// From now on those signals only set a flag. Only the command calls this.
void catch_interrupts();
/// As those signals do.
void interrupt();
bool is_interrupted();

}  // namespace gradcheck::detail
