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

// A device gives so many bytes in order in about the time of one scattered page.
constexpr uint64_t kBytesAMiss = 32 << 10;
constexpr uint64_t kLoadBytes = 2 * os::kHugePageBytes;
constexpr uint64_t kRequestBytes = 128 << 10;  // The kernel may cut a larger request short.
// For all files that are loaded whole.
const uint64_t kLoadBudget = os::physical_bytes() / 4;
std::atomic<uint64_t> budget_used{0};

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
  if (is_in_budget_) budget_used -= size();
  if (mapping_) os::unmap(mapping_, size());
  if (lock_keeper_) os::unmap(lock_keeper_, 1);
  if (mapping_ || lock_keeper_) --live_mappings;
}

void LocalFile::request(Extent missed) const {
  const uint64_t start = missed.offset / kPageBytes * kPageBytes;
  os::request_pages(mapping_ + start, missed.offset + missed.size - start);
}

bool LocalFile::join_budget() const {
  if (is_in_budget_) return true;
  const bool fits = (budget_used += size()) <= kLoadBudget;
  if (!fits || is_in_budget_.exchange(true)) budget_used -= size();
  return fits;
}

void LocalFile::load_until(std::chrono::steady_clock::time_point deadline, uint64_t more) const
    try {
  const auto has_time = [=] { return std::chrono::steady_clock::now() < deadline; };
  const bool is_worthwhile = loaded_ < size() && misses_ + more > size() / kBytesAMiss;
  if (!is_worthwhile || !has_time() || !join_budget()) return;
  // Huge pages come several times as fast, but not where a page is there already.
  const bool has_huge_gaps = misses_ < size() / os::kHugePageBytes;
  const Descriptor file = reopen();
  for (uint64_t at; has_time() && (at = loaded_.fetch_add(kLoadBytes)) < size();) {
    const uint64_t end = std::min(at + kLoadBytes, size());
    if (has_huge_gaps) {
      file.load({at, end - at});
    } else {
      for (; at < end; at += kRequestBytes) file.request({at, kRequestBytes});
    }
  }
} catch (const Fault&) {  // Reading the records reports it, if it concerns them.
  loaded_ = size();
}

void LocalFile::expect_in_order() const {
  os::prefer_huge_pages(const_cast<uint8_t*>(mapping_), size());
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
