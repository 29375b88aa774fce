#include "example/varint.h"

#include "base/kernels.h"
#include "example/wire.h"

namespace tfrio::varint {

size_t count_portably(Span packed) {
  size_t count = 0, at = 0;
  for (; at + 8 <= packed.size; at += 8) {
    const uint64_t ends = ~load<uint64_t>(packed.data + at) & kContinuationBits;
    count += (ends >> 7) * 0x0101010101010101 >> 56;
  }
  for (; at < packed.size; ++at) count += packed.data[at] < 0x80;
  return count;
}

bool decode_portably(Span packed, int64_t* out, size_t count) {
  const uint8_t *at = packed.data, *const end = packed.end();
  for (int64_t* const out_end = out + count; out < out_end; ++out) {
    if (end - at >= 8) {
      const uint64_t word = load<uint64_t>(at);
      if (const uint64_t ends = ~word & kContinuationBits) {
        *out = squeeze(word & (ends ^ (ends - 1)));
        at += __builtin_ctzll(ends) / 8 + 1;
        continue;
      }
    }
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte >= 0x80; shift += 7) {
      if (at == end || shift == 7 * wire::kLongestVarint) return false;
      byte = *at++;
      value |= (byte & 0x7f) << shift;
    }
    *out = value;
  }
  return at == end;
}

uint8_t* encode_portably(const int64_t* values, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) out = encode_one(values[i], out);
  return out;
}

std::vector<Kernel> usable_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  add_avx512(kernels);
  add_avx2(kernels);
#elif defined(__aarch64__)
  add_neon(kernels);
#endif
  kernels.push_back({"portable", count_portably, decode_portably, encode_portably});
  return kernels;
}

const Kernel kernel = choose_kernel(usable_kernels());

}  // namespace tfrio::varint
