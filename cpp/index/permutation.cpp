#include "index/permutation.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/kernels.h"
#include "os/cpu.h"

namespace tfrio {
namespace {

// Places go through the network in blocks, a round at a time, which compilers vectorise.
constexpr size_t kBlock = 128;

class SplitMix64 {
 public:
  explicit SplitMix64(uint64_t state) : state_(state) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // With 47 random bits and a bound of at most 2^16, the bias is below 2^-31.
  uint64_t below(uint64_t bound) { return ((next() >> 17) * bound) >> 47; }

 private:
  uint64_t state_;
};

// Only the high bits of the result are well mixed, and only they are used.
inline uint32_t round_hash(uint32_t half, uint64_t key) {
  const uint32_t z = (half ^ static_cast<uint32_t>(key)) * 0x85ebca6bu;
  return (z ^ (z >> 15) ^ static_cast<uint32_t>(key >> 32)) * 0xc2b2ae35u;
}

// `count` is at most kBlock. Each kernel is this, compiled for its own instructions.
__attribute__((always_inline)) inline void run_network(const FeistelNetwork& network,
                                                       const int64_t* in, size_t count,
                                                       int64_t* out) {
  const auto [low_bits, high_count, round_keys] = network;
  uint32_t low[kBlock], high[kBlock];
  for (size_t i = 0; i < count; ++i) {
    low[i] = static_cast<uint32_t>(in[i] & ((int64_t{1} << low_bits) - 1));
    high[i] = static_cast<uint32_t>(static_cast<uint64_t>(in[i]) >> low_bits);
  }
  for (size_t round = 0; round < round_keys.size(); round += 2) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t hash = round_hash(low[i], round_keys[round]);
      const uint32_t sum = high[i] + static_cast<uint32_t>((hash * high_count) >> 32);
      high[i] = std::min(sum, sum - high_count);  // Modulo high_count, with no branch.
    }
    for (size_t i = 0; i < count; ++i) {
      low[i] ^= round_hash(high[i], round_keys[round + 1]) >> (32 - low_bits);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    out[i] = static_cast<int64_t>(uint64_t{high[i]} << low_bits | low[i]);
  }
}

struct Kernel {
  const char* name;
  void (*encipher)(const FeistelNetwork&, const int64_t*, size_t, int64_t*);
};

void encipher_portable(const FeistelNetwork& network, const int64_t* in, size_t count,
                       int64_t* out) {
  run_network(network, in, count, out);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) void encipher_avx2(const FeistelNetwork& network, const int64_t* in,
                                                   size_t count, int64_t* out) {
  run_network(network, in, count, out);
}
#endif

std::vector<Kernel> usable_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  if (os::cpu().avx2) kernels.push_back({"avx2", encipher_avx2});
#endif
  kernels.push_back({"portable", encipher_portable});
  return kernels;
}

}  // namespace

Permutation::Permutation(int64_t size, uint64_t key) : size_(static_cast<uint64_t>(size)) {
  if (size < 0) throw std::invalid_argument("the size of a permutation must not be negative");
  SplitMix64 random(key);
  if (size_ <= kLargestTable) {
    table_.resize(size_);
    std::iota(table_.begin(), table_.end(), uint16_t{0});
    for (uint64_t left = size_; left > 1; --left) {
      std::swap(table_[left - 1], table_[random.below(left)]);
    }
    return;
  }
  unsigned bits = 0;
  while ((size_ - 1) >> bits) ++bits;
  network_.low_bits = (bits + 1) / 2;
  network_.high_count = static_cast<uint32_t>((size_ - 1) >> network_.low_bits) + 1;
  for (uint64_t& round_key : network_.round_keys) round_key = random.next();
}

void Permutation::take(const int64_t* places, size_t count, int64_t* items) const {
  const auto outside = [size = size_](int64_t n) { return static_cast<uint64_t>(n) >= size; };
  if (std::any_of(places, places + count, outside)) {
    throw std::out_of_range("a place is outside the permutation");
  }
  if (size_ <= kLargestTable) {
    std::transform(places, places + count, items, [this](int64_t place) { return table_[place]; });
    return;
  }
  static const auto encipher = choose_kernel(usable_kernels()).encipher;
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t stop = std::min(start + kBlock, count);
    encipher(network_, places + start, stop - start, items + start);
    for (size_t i = start; i < stop; ++i) {
      // Cycle walking: the cycle through a place must come back into range.
      for (int64_t item = items[i]; outside(item); item = items[i]) {
        encipher(network_, &item, 1, items + i);
      }
    }
  }
}

}  // namespace tfrio
