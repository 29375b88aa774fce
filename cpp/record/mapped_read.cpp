#include "record/mapped_read.h"

#include "base/fault.h"
#include "os/process.h"

namespace tfrio {
namespace {

thread_local const std::vector<OpenFile>* volatile files_in_use = nullptr;

bool absorb_bus_error(const void* address) {
  if (const auto* files = files_in_use) {
    for (const OpenFile& open : *files) {
      if (open.file->absorb_bus_error(address)) return true;
    }
  }
  return false;
}

bool handler_is_ours() {
  [[maybe_unused]] static const bool installed = (os::handle_bus_errors(absorb_bus_error), true);
  return os::handles_bus_errors();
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
