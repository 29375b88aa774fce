#include "record/local_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/fault.h"
#include "crc32c/crc32c.h"

namespace tfrio {
namespace {

constexpr uint64_t kSampleBytes = 4096;
const size_t kPageBytes = sysconf(_SC_PAGESIZE);

std::atomic<size_t> live_mappings{0};

// Most of the kernel's allowance is left to the rest of the process.
size_t mapping_budget() {
  size_t allowed = 65530;
  if (size_t configured; std::ifstream("/proc/sys/vm/max_map_count") >> configured) {
    allowed = configured;
  }
  return allowed / 4;
}
const size_t kMappingBudget = mapping_budget();

// A device gives one block of this size in about the time of so many scattered pages.
constexpr uint64_t kWideReadBytes = 256 << 10;
constexpr uint64_t kPagesAWideRead = 8;
const uint64_t kWidelyReadBudget = uint64_t{kPageBytes} * sysconf(_SC_PHYS_PAGES) / 4;
std::atomic<uint64_t> widely_read_bytes{0};

void* map_file(const Descriptor& file, size_t size, int protection) {
  void* address = mmap(nullptr, size, protection, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) return nullptr;
  ++live_mappings;
  return address;
}

[[noreturn]] void throw_errno() {
  Fault fault(Cause::system, "");
  fault.error_number = errno;
  throw fault;
}

[[noreturn]] void throw_changed(const std::string& how) {
  throw Fault(Cause::changed, "the file " + how + " after it was opened; make a new reader");
}

int64_t modified_at(const struct stat& status) {
#if defined(__APPLE__)
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

int open_for_reading(const std::string& path) { return open(path.c_str(), O_RDONLY | O_CLOEXEC); }

}  // namespace

std::vector<Extent> sampled_extents(uint64_t file_size) {
  if (file_size <= 3 * kSampleBytes) return {{0, file_size}};
  const uint64_t last = file_size - kSampleBytes;
  return {{0, kSampleBytes}, {last / 2, kSampleBytes}, {last, kSampleBytes}};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Descriptor::read(Extent extent, uint8_t* out) const {
  for (uint64_t done = 0; done < extent.size;) {
    const size_t wanted = std::min<uint64_t>(extent.size - done, 1 << 30);
    const ssize_t got = pread(number_, out + done, wanted, extent.offset + done);
    if (got == 0) throw_changed("was cut short");
    if (got < 0 && errno != EINTR) throw_errno();
    if (got > 0) done += got;
  }
}

bool Descriptor::read_if_cached([[maybe_unused]] Extent extent,
                                [[maybe_unused]] uint8_t* out) const {
#if defined(RWF_NOWAIT)
  const iovec whole{out, extent.size};
  return preadv2(number_, &whole, 1, extent.offset, RWF_NOWAIT) ==
         static_cast<ssize_t>(extent.size);
#else
  return false;
#endif
}

void Descriptor::request([[maybe_unused]] Extent extent) const {
#if defined(POSIX_FADV_WILLNEED)
  posix_fadvise(number_, extent.offset, extent.size, POSIX_FADV_WILLNEED);
#endif
}

LocalFile::LocalFile(std::string path, bool map, int descriptor) : path_(std::move(path)) {
  const Descriptor file(descriptor < 0 ? open_for_reading(path_)
                                       : fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (file.number() < 0 || fstat(file.number(), &status_) != 0) throw_errno();
  accepted_time_ = modified_at(status_);
  fingerprint_ = sample(file);
  if (map && size() > 0 && live_mappings < kMappingBudget) {
    mapping_ = static_cast<const uint8_t*>(map_file(file, size(), PROT_READ));
  }
  // A mapping keeps a flock as a descriptor would, and a process may have many more of them.
  if (!mapping_ && descriptor >= 0) lock_keeper_ = map_file(file, 1, PROT_NONE);
}

LocalFile::~LocalFile() {
  if (read_widely_) widely_read_bytes -= size();
  if (mapping_) munmap(const_cast<uint8_t*>(mapping_), size());
  if (lock_keeper_) munmap(lock_keeper_, 1);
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
  madvise(const_cast<uint8_t*>(mapping_) + extent.offset, extent.size, MADV_WILLNEED);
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

bool LocalFile::same_inode(const struct stat& now) const {
  return now.st_dev == status_.st_dev && now.st_ino == status_.st_ino;
}

void LocalFile::check_same_data(const struct stat& now) const {
  if (!same_inode(now)) throw_changed("was replaced");
  if (now.st_size < status_.st_size) throw_changed("was cut short");
  if (modified_at(now) == accepted_time_) return;
  const bool appended =
      now.st_size > status_.st_size && sample(Descriptor(open_for_reading(path_))) == fingerprint_;
  if (!appended) throw_changed("was changed in place");
  accepted_time_ = modified_at(now);
}

void LocalFile::check_unchanged() const {
  struct stat now;
  const bool found = stat(path_.c_str(), &now) == 0;
  // A mapping goes on showing the old data of a file that was removed or replaced.
  if (found && (!mapping_ || same_inode(now))) check_same_data(now);
  if (spoiled_) throw_changed("was cut short, or its device failed,");
}

Descriptor LocalFile::reopen() const {
  const int number = open_for_reading(path_);
  if (number < 0 && errno == ENOENT) throw_changed("was removed");
  if (number < 0) throw_errno();
  try {
    struct stat now;
    if (fstat(number, &now) != 0) throw_errno();
    check_same_data(now);
  } catch (...) {
    close(number);
    throw;
  }
  return Descriptor(number);
}

void LocalFile::release_behind(Extent done) const {
  constexpr uint64_t kStride = 8 << 20;  // Each call interrupts the other threads.
  const uint64_t from = done.offset / kStride * kStride;
  const uint64_t to = std::min(done.offset + done.size, size()) / kStride * kStride;
  if (mapping_ && to > from)
    madvise(const_cast<uint8_t*>(mapping_) + from, to - from, MADV_DONTNEED);
}

bool LocalFile::absorb_bus_error(const void* address) const {
  const size_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_);
  if (!mapping_ || offset >= size()) return false;
  spoiled_ = true;
  const size_t page = offset - offset % kPageBytes;
  return mmap(const_cast<uint8_t*>(mapping_) + page, size() - page, PROT_READ,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace tfrio
