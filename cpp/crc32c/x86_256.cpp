// SSE4.2 beside 256-bit carry-less multiplication (Zen 3, Ice Lake and later).
#if defined(__x86_64__)
#include <immintrin.h>

#include "crc32c/crc32c.h"
#include "os/cpu.h"

#define TFRIO_TARGET_FOLD __attribute__((target("sse4.2,pclmul,avx2,bmi2,vpclmulqdq")))
#define TFRIO_TARGET_CRC TFRIO_TARGET_FOLD

namespace tfrio::crc32c {
namespace {

using Vector = __m256i;

TFRIO_TARGET_CRC TFRIO_INLINE uint64_t step(uint64_t state, uint64_t word) {
  return _mm_crc32_u64(state, word);
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector mix(Vector a, Vector b) { return _mm256_xor_si256(a, b); }
TFRIO_TARGET_FOLD TFRIO_INLINE Vector load_vector(const uint8_t* data, uint32_t state) {
  return mix(_mm256_loadu_si256(reinterpret_cast<const Vector*>(data)),
             _mm256_zextsi128_si256(_mm_cvtsi32_si128(state)));
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector repeat_pair(uint64_t low, uint64_t high) {
  return _mm256_set_epi64x(high, low, high, low);
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector fold(Vector lanes, Vector by) {
  return mix(_mm256_clmulepi64_epi128(lanes, by, 0x00), _mm256_clmulepi64_epi128(lanes, by, 0x11));
}

}  // namespace
}  // namespace tfrio::crc32c

#include "crc32c/hardware.h"

namespace tfrio::crc32c {

void add_x86_256(std::vector<Kernel>& kernels) {
  const os::Cpu has = os::cpu();
  if (has.avx2 && has.bmi2 && has.vpclmulqdq) {
    kernels.push_back({"sse4.2+vpclmulqdq", extend_folding, of_word, of_four});
  }
}

}  // namespace tfrio::crc32c
#endif
