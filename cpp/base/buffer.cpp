#include "base/buffer.h"

#include <cstdlib>
#include <mutex>
#include <new>

#include "os/memory.h"
#include "os/process.h"

namespace tfrio {
namespace {

#ifdef TFRIO_EXACT_BUFFERS  // so that a sanitizer sees a write past what was asked for
constexpr bool kExactBuffers = true;
#else
constexpr bool kExactBuffers = false;
#endif

constexpr size_t kSmallestPooled = 1 << 10;
constexpr size_t kLargestPooled = 32 << 20;
constexpr size_t kMostIdleBytes = 80 << 20;
using os::kHugePageBytes;
constexpr size_t kLargest = size_t{1} << 46;

// Capacities are powers of two. An idle buffer's first word links it to the next of its size.
struct Pool {
  std::mutex mutex;
  void* idle[64] = {};
  size_t idle_bytes = 0;
};

// Never destroyed: threads may still return buffers while the process exits.
Pool& pool = *new Pool;
[[maybe_unused]] const bool kSurvivesForks =
    (os::around_fork([] { pool.mutex.lock(); }, [] { pool.mutex.unlock(); }), true);

bool pooled(size_t capacity) {
  return !kExactBuffers && capacity >= kSmallestPooled && capacity <= kLargestPooled;
}

size_t capacity_for(size_t bytes) {
  if (kExactBuffers) return bytes;
  return bytes <= 64 ? 64 : size_t{1} << (64 - __builtin_clzll(bytes - 1));
}

void* take(size_t capacity) {
  if (pooled(capacity)) {
    std::lock_guard lock(pool.mutex);
    void*& first = pool.idle[__builtin_ctzll(capacity)];
    if (first) {
      pool.idle_bytes -= capacity;
      return std::exchange(first, load<void*>(first));
    }
  }
  const size_t alignment = capacity >= kHugePageBytes ? kHugePageBytes : pooled(capacity) ? 64 : 16;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, capacity) != 0) throw std::bad_alloc();
  if (capacity >= kHugePageBytes) os::prefer_huge_pages(memory, capacity);
  return memory;
}

}  // namespace

size_t byte_count(size_t a, size_t b) {
  size_t product;
  if (__builtin_mul_overflow(a, b, &product) || product > kLargest) throw std::bad_alloc();
  return product;
}

void Buffer::move_to_larger(size_t bytes) {
  Buffer larger;
  larger.capacity_ = capacity_for(byte_count(bytes, 1));
  larger.data_ = static_cast<uint8_t*>(take(larger.capacity_));
  larger.size_ = size_;
  copy_bytes(larger.data_, data_, size_);
  swap(larger);
}

void Buffer::recycle() noexcept {
  if (pooled(capacity_)) {
    std::lock_guard lock(pool.mutex);
    if (pool.idle_bytes + capacity_ <= kMostIdleBytes) {
      pool.idle_bytes += capacity_;
      store(data_, std::exchange(pool.idle[__builtin_ctzll(capacity_)], data_));
      return;
    }
  }
  std::free(data_);
}

}  // namespace tfrio
