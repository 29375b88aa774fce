#if defined(__x86_64__)
#include <immintrin.h>

#include "example/varint.h"
#include "os/cpu.h"

#define TFRIO_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))

namespace tfrio::varint {
namespace {

TFRIO_TARGET TFRIO_INLINE __m256i load32(const void* bytes) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(bytes));
}
TFRIO_TARGET TFRIO_INLINE __m128i load16(const void* bytes) {
  return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}
TFRIO_TARGET TFRIO_INLINE void store32(void* out, __m256i lanes) {
  _mm256_storeu_si256(static_cast<__m256i*>(out), lanes);
}

TFRIO_TARGET TFRIO_INLINE uint32_t continuations(const uint8_t* bytes) {
  return _mm256_movemask_epi8(load32(bytes));
}

TFRIO_TARGET TFRIO_INLINE void widen(const uint8_t* bytes, int64_t* out) {
  store32(out, _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(load<int>(bytes))));
  store32(out + 4, _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(load<int>(bytes + 4))));
}

// Widening then moves no value to the other half of its register.
constexpr int kLaneOfValue[8] = {0, 1, 4, 5, 2, 3, 6, 7};

TFRIO_TARGET TFRIO_INLINE void decode_short(const uint8_t* bytes, const uint8_t* shuffle,
                                            int64_t* out) {
  const __m256i top = _mm256_set1_epi8(-128);
  __m256i lanes = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(bytes)), load32(shuffle));
  const __m256i up_to_end = _mm256_sub_epi32(_mm256_andnot_si256(lanes, top), _mm256_set1_epi32(1));
  lanes = _mm256_and_si256(_mm256_andnot_si256(top, lanes), up_to_end);
  lanes = _mm256_maddubs_epi16(_mm256_set1_epi16(static_cast<int16_t>(0x8001)), lanes);
  lanes = _mm256_madd_epi16(lanes, _mm256_set1_epi32(0x40000001));
  store32(out, _mm256_unpacklo_epi32(lanes, _mm256_setzero_si256()));
  store32(out + 4, _mm256_unpackhi_epi32(lanes, _mm256_setzero_si256()));
}

// By the lengths of four values, less one, in two bits each: the bytes that their encodings use.
struct Packings {
  alignas(16) uint8_t of[256][16] = {};
  uint8_t size[256] = {};

  constexpr Packings() {
    for (int lengths = 0; lengths < 256; ++lengths) {
      for (int value = 0; value < 4; ++value) {
        for (int byte = 0; byte <= (lengths >> 2 * value & 3); ++byte) {
          of[lengths][size[lengths]++] = 4 * value + byte;
        }
      }
    }
  }
};
constexpr Packings kPackings;

TFRIO_TARGET uint8_t* encode(const int64_t* values, size_t count, uint8_t* out) {
  for (; count >= 4; values += 4, count -= 4) {
    const __m256i wide = load32(values);
    if (!_mm256_testz_si256(wide, _mm256_set1_epi64x(-(int64_t{1} << 28)))) {
      out = encode_portably(values, 4, out);
      continue;
    }
    const __m128i narrow = _mm256_castsi256_si128(
        _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0)));
    __m128i groups = narrow, more = _mm_setzero_si128(), lengths = more;
    for (int byte = 1; byte < 4; ++byte) {
      // Adding the upper part to itself moves it up by one bit.
      groups = _mm_add_epi32(groups, _mm_and_si128(groups, _mm_set1_epi32(-(1 << (8 * byte - 1)))));
      const __m128i longer = _mm_cmpgt_epi32(narrow, _mm_set1_epi32((1 << 7 * byte) - 1));
      more = _mm_or_si128(more, _mm_and_si128(longer, _mm_set1_epi32(1 << (8 * byte - 1))));
      lengths = _mm_sub_epi32(lengths, longer);
    }
    const uint32_t each = _mm_cvtsi128_si32(_mm_shuffle_epi8(lengths, _mm_set1_epi32(0x0c080400)));
    const uint32_t index = each * 0x01041040 >> 24;
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out),
                     _mm_shuffle_epi8(_mm_or_si128(groups, more), load16(kPackings.of[index])));
    out += kPackings.size[index];
  }
  return encode_portably(values, count, out);
}

}  // namespace
}  // namespace tfrio::varint

#include "example/varint_vector.h"

namespace tfrio::varint {

const Kernel avx2_kernel{"avx2", count, decode, encode};

void add_avx2(std::vector<Kernel>& kernels) {
  const os::Cpu has = os::cpu();
  if (has.avx2 && has.bmi2) kernels.push_back(avx2_kernel);
}

}  // namespace tfrio::varint
#endif
