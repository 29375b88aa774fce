// What differs between file systems.
#pragma once

#include <string>

namespace tfrio::os {

// Whether an unchanged file at `path` may get another inode number, as on a mounted bucket.
// Python's `_os.inode` knows the same file systems.
bool renumbers_files(const std::string& path);

}  // namespace tfrio::os
