// SSE4.2, alone and beside 128-bit carry-less multiplication.
#if defined(__x86_64__)
#include <immintrin.h>

#include "crc32c/crc32c.h"
#include "os/cpu.h"

#define TFRIO_TARGET_CRC __attribute__((target("sse4.2")))
#define TFRIO_TARGET_FOLD __attribute__((target("sse4.2,pclmul")))

namespace tfrio::crc32c {
namespace {

using Vector = __m128i;

TFRIO_TARGET_CRC TFRIO_INLINE uint64_t step(uint64_t state, uint64_t word) {
  return _mm_crc32_u64(state, word);
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector mix(Vector a, Vector b) { return _mm_xor_si128(a, b); }
TFRIO_TARGET_FOLD TFRIO_INLINE Vector load_vector(const uint8_t* data, uint32_t state) {
  return mix(_mm_loadu_si128(reinterpret_cast<const Vector*>(data)), _mm_cvtsi32_si128(state));
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector repeat_pair(uint64_t low, uint64_t high) {
  return _mm_set_epi64x(high, low);
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector fold(Vector lanes, Vector by) {
  return mix(_mm_clmulepi64_si128(lanes, by, 0x00), _mm_clmulepi64_si128(lanes, by, 0x11));
}

}  // namespace
}  // namespace tfrio::crc32c

#include "crc32c/hardware.h"

namespace tfrio::crc32c {

void add_x86(std::vector<Kernel>& kernels) {
  const os::Cpu has = os::cpu();
  if (!has.sse42) return;
  if (has.pclmul) kernels.push_back({"sse4.2+pclmul", extend_folding, of_word, of_four});
  kernels.push_back({"sse4.2", extend_serially, of_word, of_four});
}

}  // namespace tfrio::crc32c
#endif
