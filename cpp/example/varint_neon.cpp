#if defined(__aarch64__)
#include <arm_neon.h>

#include "example/varint.h"

#define TFRIO_TARGET  // NEON is part of every AArch64 processor.

namespace tfrio::varint {
namespace {

TFRIO_INLINE uint32_t continuations(const uint8_t* bytes) {
  const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
  const auto weighted = [&](const uint8_t* half) {
    return vandq_u8(vcltzq_s8(vreinterpretq_s8_u8(vld1q_u8(half))), weights);
  };
  uint8x16_t sums = vpaddq_u8(weighted(bytes), weighted(bytes + 16));
  sums = vpaddq_u8(sums, sums);
  return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(sums, sums)), 0);
}

TFRIO_INLINE void store_four(uint32x4_t lanes, int64_t* out) {
  vst1q_s64(out, vreinterpretq_s64_u64(vmovl_u32(vget_low_u32(lanes))));
  vst1q_s64(out + 2, vreinterpretq_s64_u64(vmovl_high_u32(lanes)));
}

TFRIO_INLINE void widen(const uint8_t* bytes, int64_t* out) {
  const uint16x8_t lanes = vmovl_u8(vld1_u8(bytes));
  store_four(vmovl_u16(vget_low_u16(lanes)), out);
  store_four(vmovl_high_u16(lanes), out + 4);
}

constexpr int kLaneOfValue[8] = {0, 1, 2, 3, 4, 5, 6, 7};

TFRIO_INLINE void decode_short(const uint8_t* bytes, const uint8_t* shuffle, int64_t* out) {
  const uint32x4_t top = vdupq_n_u32(0x80808080);
  for (int half = 0; half < 2; ++half) {
    uint32x4_t lanes =
        vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(bytes), vld1q_u8(shuffle + 16 * half)));
    const uint32x4_t up_to_end = vsubq_u32(vbicq_u32(top, lanes), vdupq_n_u32(1));
    lanes = vandq_u32(vbicq_u32(lanes, top), up_to_end);
    const uint16x8_t pairs = vreinterpretq_u16_u32(lanes);
    lanes = vreinterpretq_u32_u16(vsliq_n_u16(pairs, vshrq_n_u16(pairs, 8), 7));
    store_four(vsliq_n_u32(lanes, vshrq_n_u32(lanes, 16), 14), out + 4 * half);
  }
}

}  // namespace
}  // namespace tfrio::varint

#include "example/varint_vector.h"

namespace tfrio::varint {

void add_neon(std::vector<Kernel>& kernels) {
  kernels.push_back({"neon", count, decode, encode_portably});
}

}  // namespace tfrio::varint
#endif
