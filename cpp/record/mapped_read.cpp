#include "record/mapped_read.h"

#include <signal.h>

#include "base/fault.h"

namespace tfrio {
namespace {

thread_local const std::vector<OpenFile>* volatile files_in_use = nullptr;
struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* info, void*) {
  if (const auto* files = files_in_use) {
    for (const OpenFile& open : *files) {
      if (open.file->absorb_bus_error(info->si_addr)) return;
    }
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

bool handler_is_ours() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    return sigaction(SIGBUS, &action, &earlier_action);
  }();
  struct sigaction current;
  return sigaction(SIGBUS, nullptr, &current) == 0 && current.sa_sigaction == on_bus_error;
}

void check(const OpenFile& open) {
  try {
    open.file->check_unchanged();
  } catch (Fault& fault) {
    throw fault.at(open.number);
  }
}

}  // namespace

void check_unchanged(const std::vector<OpenFile>& files) {
  for (const OpenFile& open : files) {
    if (open.is_data) check(open);
  }
}

MappedRead::MappedRead(const std::vector<OpenFile>& files) : outer_(files_in_use) {
  if (!files.empty() && !handler_is_ours()) {
    for (const OpenFile& open : files) check(open);
  }
  files_in_use = &files;
}

MappedRead::~MappedRead() { files_in_use = outer_; }

}  // namespace tfrio
