#include "os/mounts.h"

#include <cstdint>

#if defined(__linux__)
#include <sys/vfs.h>
#endif

namespace tfrio::os {

bool renumbers_files([[maybe_unused]] const std::string& path) {
#if defined(__linux__)
  constexpr uint32_t kFuse = 0x65735546, kCifs = 0xFF534D42, kSmb2 = 0xFE534D42;
  struct statfs mount;
  if (statfs(path.c_str(), &mount) != 0) return false;
  const auto type = static_cast<uint32_t>(mount.f_type);
  return type == kFuse || type == kCifs || type == kSmb2;
#else
  return false;
#endif
}

}  // namespace tfrio::os
