// Packed runs of varints, on the best kernel that the processor has.
#pragma once

#include <vector>

#include "example/wire.h"

namespace tfrio::varint {

struct Kernel {
  const char* name;
  // The number of bytes that end a varint.
  size_t (*count)(Span packed);
  // Decodes exactly `count` values from exactly those bytes, or returns false. It neither reads
  // outside `packed` nor writes outside out[0, count).
  bool (*decode)(Span packed, int64_t* out, size_t count);
  // Returns the end of what it wrote. `out` needs room for `encoded_bound(count)` bytes.
  uint8_t* (*encode)(const int64_t* values, size_t count, uint8_t* out);
};

// Those that this processor can run, best first.
std::vector<Kernel> usable_kernels();

extern const Kernel kernel;

constexpr size_t encoded_bound(size_t count) { return 10 * count + 32; }

constexpr uint64_t kContinuationBits = 0x8080808080808080;

// Joins the seven-bit groups in the bytes of `word`.
TFRIO_INLINE uint64_t squeeze(uint64_t word) {
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0x0fffffff) | (word >> 32) << 28;
}

// Has no branch on the length, up to eight bytes. `out` needs room for ten.
TFRIO_INLINE uint8_t* encode_one(uint64_t word, uint8_t* out) {
  if (word >> 56) return wire::put_varint(out, word);
  const size_t size = wire::varint_size(word);
  word = (word & 0x0fffffff) | (word >> 28) << 32;
  word = (word & 0x00003fff00003fff) | (word & 0x0fffc0000fffc000) << 2;
  word += word & 0x3f803f803f803f80;
  store(out, word | (kContinuationBits >> 8) >> (64 - 8 * size));
  return out + size;
}

// The vector kernels leave long values and the ends of runs to these.
size_t count_portably(Span packed);
bool decode_portably(Span packed, int64_t* out, size_t count);
uint8_t* encode_portably(const int64_t* values, size_t count, uint8_t* out);

extern const Kernel avx2_kernel;
void add_avx512(std::vector<Kernel>& kernels);
void add_avx2(std::vector<Kernel>& kernels);
void add_neon(std::vector<Kernel>& kernels);

}  // namespace tfrio::varint
