// The algorithm that the vector kernels share. A kernel's file includes this after it defines
//   TFRIO_TARGET                        the attribute that allows its instructions,
//   continuations(bytes)                the top bits of 32 bytes, as a mask,
//   widen(bytes, out)                   eight one-byte values,
//   decode_short(bytes, shuffle, out)   eight values of up to four bytes each: it gathers four
//                                       bytes for each from sixteen, and clears those past its end,
//   kLaneOfValue                        where the shuffle is to put each of the eight.
//
// The input is taken in fixed steps of eight bytes, whatever the lengths of the values, so that no
// step waits for the one before. A step decodes the values that start in it.
#pragma once

#include <algorithm>

#include "example/varint.h"

namespace tfrio::varint {
namespace {

// By the mask of the bytes that start a value: the places of each value's first four bytes.
struct Gathers {
  alignas(32) uint8_t of[256][32] = {};

  constexpr Gathers() {
    for (int starts = 0; starts < 256; ++starts) {
      int next = 0;
      for (int start = 0; start < 8; ++start) {
        if (!(starts >> start & 1)) continue;
        for (int byte = 0; byte < 4; ++byte)
          of[starts][4 * kLaneOfValue[next] + byte] = start + byte;
        ++next;
      }
    }
  }
};
constexpr Gathers kGathers;
constexpr size_t kOutputLead = 1024;

TFRIO_TARGET size_t count(Span packed) {
  size_t at = 0, continuing = 0;
  for (; at + 32 <= packed.size; at += 32) {
    continuing += __builtin_popcount(continuations(packed.data + at));
  }
  if (packed.size < 8) return count_portably(packed);
  for (; at + 8 < packed.size; at += 8) {
    continuing += __builtin_popcountll(load<uint64_t>(packed.data + at) & kContinuationBits);
  }
  const uint64_t last = load<uint64_t>(packed.end() - 8) & kContinuationBits;
  if (at < packed.size) continuing += __builtin_popcountll(last >> 8 * (at + 8 - packed.size));
  return packed.size - continuing;
}

// For as many values as bytes. The last step overlaps the one before it.
TFRIO_TARGET TFRIO_INLINE bool widen_all(Span packed, int64_t* out) {
  uint64_t seen = 0;
  if (packed.size < 8) {
    for (size_t at = 0; at < packed.size; ++at) seen |= out[at] = packed.data[at];
    return seen < 0x80;
  }
  for (size_t next = 0; next < packed.size; next += 8) {
    const size_t at = std::min(next, packed.size - 8);
    seen |= load<uint64_t>(packed.data + at);
    widen(packed.data + at, out + at);
  }
  return (seen & kContinuationBits) == 0;
}

TFRIO_TARGET bool decode(Span packed, int64_t* out, size_t values) {
  if (values == packed.size) return widen_all(packed, out);
  const uint8_t *at = packed.data, *const end = packed.end();
  int64_t* const out_end = out + values;
  uint64_t starts_here = 1;  // whether a value starts at `at`
  // A round takes 32 bytes, looks 32 further, and stores at most 32 values.
  for (; end - at >= 64 && out_end - out >= 32; at += 32) {
    for (size_t line = 0; line < 3; ++line)  // Stores that overlap are slow to fetch their own.
      prefetch(reinterpret_cast<const uint8_t*>(out), kOutputLead + 64 * line);
    const uint64_t more = continuations(at) | uint64_t{continuations(at + 32)} << 32;
    auto starts = static_cast<uint32_t>(~more << 1 | starts_here);
    starts_here = ~more >> 31 & 1;
    const uint64_t two_more = more & more >> 1;
    if (starts == UINT32_MAX && starts_here) {
      for (int step = 0; step < 32; step += 8) widen(at + step, out + step);
      out += 32;
    } else if (TFRIO_LIKELY((starts & two_more & two_more >> 2) == 0)) {
      for (int step = 0; step < 32; step += 8) {
        const uint32_t mask = starts >> step & 0xff;
        decode_short(at + step, kGathers.of[mask], out);
        out += __builtin_popcount(mask);
      }
    } else {
      for (; starts; starts &= starts - 1) {
        const int start = __builtin_ctz(starts);
        const int size = __builtin_ctzll(~(more >> start) | 1 << 10) + 1;
        if (size > 10) return false;
        const uint64_t word = load<uint64_t>(at + start);
        uint64_t value = squeeze(size < 8 ? word & ((uint64_t{1} << 8 * size) - 1) : word);
        if (size > 8) value |= uint64_t{at[start + 8] & 0x7fu} << 56;
        if (size > 9) value |= uint64_t{at[start + 9]} << 63;
        *out++ = value;
      }
    }
  }
  while (!starts_here && at < end) starts_here = *at++ < 0x80;
  return decode_portably({at, static_cast<size_t>(end - at)}, out, out_end - out);
}

}  // namespace
}  // namespace tfrio::varint
