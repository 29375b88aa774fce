// Survives a file that is truncated while its mapping is read.
//
// Threads read ahead between the caller's calls, so checking a file beforehand is not enough. While
// a MappedRead lives, a SIGBUS of this thread in one of its files reads as zeros and marks the file
// as changed. Any other SIGBUS goes to the handler that was there before.
#pragma once

#include <memory>
#include <vector>

#include "record/local_file.h"

namespace tfrio {

struct OpenFile {
  std::shared_ptr<const LocalFile> file;
  int64_t number;       // among the reader's files, for faults
  bool is_data = true;  // an index is protected too, but has its own checks
};

// Throws if any of the files has changed. Call it after reading, before trusting what was read.
void check_unchanged(const std::vector<OpenFile>& files);

class MappedRead {
 public:
  // `files` must outlive this. Where another handler has replaced ours, as in PyTorch's workers,
  // this falls back on checking the files first, and may throw.
  explicit MappedRead(const std::vector<OpenFile>& files);
  MappedRead(const MappedRead&) = delete;
  ~MappedRead();

 private:
  const std::vector<OpenFile>* outer_;
};

}  // namespace tfrio
