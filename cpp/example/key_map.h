// From a feature's key to a small number, in a few instructions and for any order of keys.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace tfrio {

class KeyMap {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  KeyMap() { rebuild(); }

  // The key must be new.
  void insert(std::string_view key, uint32_t value);
  // Looks for a hash function under which no two keys collide, so that no look-up mispredicts.
  void optimise();

  uint32_t find(Span key) const { return find(key, words_of(key)); }
  // The same, where eight bytes can be read at `key.data` however short the key is.
  TFRIO_INLINE uint32_t find_padded(Span key) const { return find(key, words_of_padded(key)); }

 private:
  // The first and the last eight bytes, which are all of most keys.
  struct Words {
    uint64_t head, tail;
  };
  struct Bucket {
    Words words{0, 0};
    uint32_t size = 0;
    uint32_t value = kAbsent;
    uint64_t key = 0;  // in `keys_`
  };

  static TFRIO_INLINE Words words_of_padded(Span key) {
    static constexpr uint64_t kMasks[] = {
        0,          0xff,         0xffff,         0xffffff,
        0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
        UINT64_MAX};
    const size_t head_size = std::min<size_t>(key.size, 8);
    return {load<uint64_t>(key.data) & kMasks[head_size],
            load<uint64_t>(key.end() - head_size) & kMasks[head_size]};
  }
  static Words words_of(Span key) {
    if (key.size >= 8) return words_of_padded(key);
    uint64_t word = 0;
    copy_bytes(&word, key.data, key.size);
    return {word, word};
  }

  TFRIO_INLINE size_t first_bucket(Span key, Words words) const {
    uint64_t hash = words.head + (words.tail << 29 | words.tail >> 35);
    for (size_t at = 8; at + 8 < key.size; at += 8)
      hash = hash * factor_ + load<uint64_t>(key.data + at);
    return hash * factor_ >> shift_;
  }

  TFRIO_INLINE uint32_t find(Span key, Words words) const {
    for (size_t at = first_bucket(key, words);; at = (at + 1) & (buckets_.size() - 1)) {
      const Bucket& bucket = buckets_[at];
      const uint64_t difference = (bucket.words.head ^ words.head) |
                                  (bucket.words.tail ^ words.tail) | (bucket.size ^ key.size);
      if (TFRIO_LIKELY(difference == 0) && (key.size <= 16 || same_middle(bucket, key))) {
        return bucket.value;
      }
      if (bucket.value == kAbsent) return kAbsent;
    }
  }
  TFRIO_INLINE bool same_middle(const Bucket& bucket, Span key) const {
    const char* const known = keys_[bucket.key].first.data();
    uint64_t difference = 0;
    for (size_t at = 8; at + 8 < key.size; at += 8) {
      difference |= load<uint64_t>(known + at) ^ load<uint64_t>(key.data + at);
    }
    return difference == 0;
  }

  // Both return the number of collisions.
  size_t place(size_t key);
  size_t rebuild();

  std::vector<std::pair<std::string, uint32_t>> keys_;
  std::vector<Bucket> buckets_;
  uint64_t factor_ = 0x9e3779b97f4a7c15;
  unsigned shift_ = 64 - 4;
};

}  // namespace tfrio
