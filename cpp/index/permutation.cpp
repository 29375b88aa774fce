#include "index/permutation.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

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
  low_bits_ = (bits + 1) / 2;
  high_count_ = static_cast<uint32_t>((size_ - 1) >> low_bits_) + 1;
  for (uint64_t& round_key : round_keys_) round_key = random.next();
}

void Permutation::encipher(const int64_t* in, size_t count, int64_t* out) const {
  uint32_t low[kBlock], high[kBlock];
  for (size_t i = 0; i < count; ++i) {
    low[i] = static_cast<uint32_t>(in[i] & ((int64_t{1} << low_bits_) - 1));
    high[i] = static_cast<uint32_t>(static_cast<uint64_t>(in[i]) >> low_bits_);
  }
  for (size_t round = 0; round < kRounds; round += 2) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t hash = round_hash(low[i], round_keys_[round]);
      const uint32_t sum = high[i] + static_cast<uint32_t>((hash * high_count_) >> 32);
      high[i] = std::min(sum, sum - high_count_);  // Modulo high_count_, with no branch.
    }
    for (size_t i = 0; i < count; ++i) {
      low[i] ^= round_hash(high[i], round_keys_[round + 1]) >> (32 - low_bits_);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    out[i] = static_cast<int64_t>(uint64_t{high[i]} << low_bits_ | low[i]);
  }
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
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t stop = std::min(start + kBlock, count);
    encipher(places + start, stop - start, items + start);
    for (size_t i = start; i < stop; ++i) {
      // Cycle walking: the cycle through a place must come back into range.
      for (int64_t item = items[i]; outside(item); item = items[i]) encipher(&item, 1, items + i);
    }
  }
}

}  // namespace tfrio
