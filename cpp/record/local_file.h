// A regular file as it was when opened: mapped, or read by position. It holds no descriptor.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "os/file.h"
#include "record/block.h"

namespace tfrio {

using os::Descriptor;
using os::Extent;

// The parts of a file whose joined CRC-32C is its fingerprint. Saved indexes depend on these.
std::vector<Extent> sampled_extents(uint64_t file_size);

class LocalFile {
 public:
  // `map` is a wish: once the process has many mappings, further files are read by position.
  // A given `descriptor` is used instead of opening `path`, and its flock lasts as long as this.
  LocalFile(std::string path, bool map, int descriptor = -1);
  LocalFile(const LocalFile&) = delete;
  ~LocalFile();

  uint64_t size() const { return status_.size; }
  uint32_t fingerprint() const { return fingerprint_; }
  // Null if the file is not mapped. Valid while this object lives; read it under a `MappedRead`.
  const uint8_t* mapping() const { return mapping_; }

  // Has the kernel start on what was missed in the mapping, and does not wait.
  void request(Extent missed) const;
  // Reads on from where the last call stopped, if the file fits in memory and that costs less than
  // its misses, with so many `more`. A wrong guess costs one pass at most.
  void load_until(std::chrono::steady_clock::time_point deadline, uint64_t more) const;
  // Counts reads that had to wait for the device.
  void add_misses(uint64_t count) const { misses_ += count; }
  // For a mapping that is only read in order: misses then bring the next huge pages.
  void expect_in_order() const;

  // For reading by position. Throws if the path now names other data.
  Descriptor reopen() const;
  // Throws unless what was read so far is the data that was opened. Appending is no change.
  void check_unchanged() const;
  // Gives back the pages behind a reader that has passed `done`, so that the process does not grow
  // with the file. They stay in the page cache, and can still be read.
  void release_behind(Extent done) const;
  // For the SIGBUS handler: if `address` is in the mapping, makes it readable and the file bad.
  bool absorb_bus_error(const void* address) const;

 private:
  uint32_t sample(const Descriptor& file) const;
  bool join_budget() const;
  void check_same_data(const os::FileStatus& now) const;

  std::string path_;
  os::FileStatus status_;
  uint32_t fingerprint_;
  const uint8_t* mapping_ = nullptr;
  const uint8_t* lock_keeper_ = nullptr;  // an unreadable page of a file that is not mapped
  mutable std::atomic<uint64_t> misses_{0};
  mutable std::atomic<uint64_t> loaded_{0};
  mutable std::atomic<bool> is_in_budget_{false};
  mutable std::atomic<int64_t> accepted_time_;
  mutable std::atomic<uint64_t> accepted_inode_;
  mutable std::atomic<bool> spoiled_{false};
};

}  // namespace tfrio
