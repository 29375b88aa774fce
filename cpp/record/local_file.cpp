#include "record/local_file.h"

#include <algorithm>

#include "base/fault.h"
#include "crc32c/crc32c.h"
#include "os/memory.h"
#include "os/mounts.h"

namespace tfrio {
namespace {

constexpr uint64_t kSampleBytes = 4096;
const size_t kPageBytes = os::page_bytes();

std::atomic<size_t> live_mappings{0};

// Most of the kernel's allowance is left to the rest of the process.
const size_t kMappingBudget = os::most_mappings() / 4;

// A device gives one block of this size in about the time of so many scattered pages.
constexpr uint64_t kWideReadBytes = 256 << 10;
constexpr uint64_t kPagesAWideRead = 8;
const uint64_t kWidelyReadBudget = os::physical_bytes() / 4;
std::atomic<uint64_t> widely_read_bytes{0};

}  // namespace

std::vector<Extent> sampled_extents(uint64_t file_size) {
  if (file_size <= 3 * kSampleBytes) return {{0, file_size}};
  const uint64_t last = file_size - kSampleBytes;
  return {{0, kSampleBytes}, {last / 2, kSampleBytes}, {last, kSampleBytes}};
}

LocalFile::LocalFile(std::string path, bool map, int descriptor) : path_(std::move(path)) {
  const Descriptor file =
      descriptor < 0 ? Descriptor::open(path_) : Descriptor::duplicate(descriptor);
  status_ = file.status();
  accepted_time_ = status_.modified;
  accepted_inode_ = status_.inode;
  fingerprint_ = sample(file);
  if (map && size() > 0 && live_mappings < kMappingBudget)
    mapping_ = os::map_file(file.number(), size());
  // A mapping keeps a flock as a descriptor would, and a process may have many more of them.
  if (!mapping_ && descriptor >= 0) lock_keeper_ = os::map_for_lock(file.number());
  if (mapping_ || lock_keeper_) ++live_mappings;
}

LocalFile::~LocalFile() {
  if (read_widely_) widely_read_bytes -= size();
  if (mapping_) os::unmap(mapping_, size());
  if (lock_keeper_) os::unmap(lock_keeper_, 1);
  if (mapping_ || lock_keeper_) --live_mappings;
}

Extent LocalFile::worth_requesting(Extent wanted) const {
  if (!read_widely_ && ++misses_ == size() / kWideReadBytes * kPagesAWideRead + 1) {
    read_widely_ = (widely_read_bytes += size()) <= kWidelyReadBudget;
    if (!read_widely_) widely_read_bytes -= size();
  }
  const uint64_t unit = read_widely_ ? kWideReadBytes : kPageBytes;
  const uint64_t start = wanted.offset / unit * unit;
  const uint64_t end = (wanted.offset + wanted.size + unit - 1) / unit * unit;
  return {start, std::min(end, size()) - start};
}

void LocalFile::request(Extent extent) const {
  os::request_pages(mapping_ + extent.offset, extent.size);
}

uint32_t LocalFile::sample(const Descriptor& file) const {
  uint8_t bytes[3 * kSampleBytes];
  uint32_t crc = 0;
  for (const Extent& extent : sampled_extents(size())) {
    file.read(extent, bytes);
    crc = crc32c::of({bytes, extent.size}, crc);
  }
  return crc;
}

void LocalFile::check_same_data(const os::FileStatus& now) const {
  const bool renumbered = now.inode != accepted_inode_;
  if ((renumbered || now.device != status_.device) && !os::renumbers_files(path_))
    throw file_changed("was replaced");
  if (now.size < size()) throw file_changed("was cut short");
  const bool untouched = now.modified == accepted_time_;
  if (untouched && !renumbered) return;
  if (!(untouched || now.size > size()) || sample(Descriptor::open(path_)) != fingerprint_)
    throw file_changed(renumbered ? "was replaced" : "was changed in place");
  accepted_time_ = now.modified;
  accepted_inode_ = now.inode;
}

void LocalFile::check_unchanged() const {
  const std::optional<os::FileStatus> now = os::status_of(path_);
  // A mapping goes on showing the old data of a file that was removed or replaced.
  if (now && (!mapping_ || now->same_inode(status_))) check_same_data(*now);
  if (spoiled_) throw file_changed("was cut short, or its device failed,");
}

Descriptor LocalFile::reopen() const {
  std::optional<Descriptor> file = Descriptor::open_if_present(path_);
  if (!file) throw file_changed("was removed");
  check_same_data(file->status());
  return std::move(*file);
}

void LocalFile::release_behind(Extent done) const {
  constexpr uint64_t kStride = 8 << 20;  // Each call interrupts the other threads.
  const uint64_t from = done.offset / kStride * kStride;
  const uint64_t to = std::min(done.offset + done.size, size()) / kStride * kStride;
  if (mapping_ && to > from) os::release_pages(mapping_ + from, to - from);
}

bool LocalFile::absorb_bus_error(const void* address) const {
  const size_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_);
  if (!mapping_ || offset >= size()) return false;
  spoiled_ = true;
  const size_t page = offset - offset % kPageBytes;
  return os::replace_with_zeros(mapping_ + page, size() - page);
}

}  // namespace tfrio
