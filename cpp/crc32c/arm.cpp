// ARMv8 CRC instructions, alone and beside polynomial multiplication.
#if defined(__aarch64__)
#include <arm_acle.h>
#include <arm_neon.h>

#include "crc32c/crc32c.h"
#include "os/cpu.h"

#if defined(__APPLE__)  // Every Apple processor has both, and the compiler assumes so.
#define TFRIO_TARGET_CRC
#define TFRIO_TARGET_FOLD
#elif defined(__clang__)
#define TFRIO_TARGET_CRC __attribute__((target("crc")))
#define TFRIO_TARGET_FOLD __attribute__((target("crc,aes")))
#else
#define TFRIO_TARGET_CRC __attribute__((target("+crc")))
#define TFRIO_TARGET_FOLD __attribute__((target("+crc+crypto")))
#endif

namespace tfrio::crc32c {
namespace {

using Vector = uint64x2_t;

TFRIO_TARGET_CRC TFRIO_INLINE uint64_t step(uint64_t state, uint64_t word) {
#if defined(__clang__)  // Before version 16, its header hides the intrinsic from a target
                        // attribute.
  return __builtin_arm_crc32cd(state, word);
#else
  return __crc32cd(state, word);
#endif
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector mix(Vector a, Vector b) { return veorq_u64(a, b); }
TFRIO_TARGET_FOLD TFRIO_INLINE Vector repeat_pair(uint64_t low, uint64_t high) {
  return vcombine_u64(vcreate_u64(low), vcreate_u64(high));
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector load_vector(const uint8_t* data, uint32_t state) {
  return mix(vreinterpretq_u64_u8(vld1q_u8(data)), repeat_pair(state, 0));
}
TFRIO_TARGET_FOLD TFRIO_INLINE Vector fold(Vector lanes, Vector by) {
  const poly64x2_t a = vreinterpretq_p64_u64(lanes), b = vreinterpretq_p64_u64(by);
  return mix(vreinterpretq_u64_p128(vmull_p64(vgetq_lane_p64(a, 0), vgetq_lane_p64(b, 0))),
             vreinterpretq_u64_p128(vmull_high_p64(a, b)));
}

}  // namespace
}  // namespace tfrio::crc32c

#include "crc32c/hardware.h"

namespace tfrio::crc32c {

void add_arm(std::vector<Kernel>& kernels) {
  const os::Cpu has = os::cpu();
  if (has.crc && has.pmull) kernels.push_back({"armv8+pmull", extend_folding, of_word, of_four});
  if (has.crc) kernels.push_back({"armv8", extend_serially, of_word, of_four});
}

}  // namespace tfrio::crc32c
#endif
