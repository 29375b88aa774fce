// Forks and signals.
#pragma once

namespace tfrio::os {

int process_id();
// Every fork calls `before`, and then `after` in both processes.
void around_fork(void (*before)(), void (*after)());
[[noreturn]] void sleep_forever();

// Runs on the thread that touched `address`. True if the access can be tried again.
using BusErrorHandler = bool (*)(const void* address);
// Call it once. A SIGBUS that `handler` declines goes to the handler that was there before.
void handle_bus_errors(BusErrorHandler handler);
// False once other code has replaced the handler.
bool handles_bus_errors();

}  // namespace tfrio::os
