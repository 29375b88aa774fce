// The hash that decides a value's part of a split. Users' splits rest on it: it must never change.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/bytes.h"

namespace tfrio {

// The finaliser of SplitMix64.
inline uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// Absorbs the length, and then each little-endian word; the last is filled up with zeros.
inline uint64_t hash_value(Span value, uint64_t salt) {
  uint64_t state = scramble(salt + value.size);
  for (size_t done = 0; done < value.size; done += 8) {
    uint64_t word = 0;
    std::memcpy(&word, value.data + done, std::min<size_t>(8, value.size - done));
    state = scramble(state ^ word) + salt;
  }
  return scramble(state);
}

}  // namespace tfrio
