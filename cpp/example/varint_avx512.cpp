// With VBMI2 (Ice Lake, Zen 4 and later), bytes move freely within a vector, and loads and stores
// take masks. So this needs no tables, and no other way for the end of a run. Values of over
// eight bytes are left to AVX2.
#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>

#include "example/varint.h"
#include "os/cpu.h"

#define TFRIO_TARGET \
  __attribute__((target("avx512f,avx512bw,avx512cd,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt")))

namespace tfrio::varint {
namespace {

// Byte `i` is `i / divisor % modulus`.
template <int divisor, int modulus>
TFRIO_TARGET TFRIO_INLINE __m512i ramp() {
  struct Ramp {
    uint8_t bytes[64] = {};
    constexpr Ramp() {
      for (int i = 0; i < 64; ++i) bytes[i] = i / divisor % modulus;
    }
  };
  static constexpr Ramp kRamp;
  return _mm512_loadu_si512(kRamp.bytes);
}

TFRIO_TARGET TFRIO_INLINE uint64_t first_bits(size_t count) {
  return _bzhi_u64(UINT64_MAX, std::min<size_t>(count, 64));
}

TFRIO_TARGET size_t count(Span packed) {
  size_t at = 0, continuing = 0;
  for (; at + 64 < packed.size; at += 64)
    continuing += __builtin_popcountll(_mm512_movepi8_mask(_mm512_loadu_si512(packed.data + at)));
  const __m512i last = _mm512_maskz_loadu_epi8(first_bits(packed.size - at), packed.data + at);
  return packed.size - continuing - __builtin_popcountll(_mm512_movepi8_mask(last));
}

// The values numbered from `first`, each in a lane of `width` bytes, joined into 28-bit groups.
template <int width>
TFRIO_TARGET TFRIO_INLINE __m512i gather(__m512i bytes, __m512i starts, size_t first) {
  const __m512i numbers = _mm512_add_epi8(ramp<width, 64>(), _mm512_set1_epi8(first));
  const __m512i places =
      _mm512_add_epi8(_mm512_maskz_permutexvar_epi8(UINT64_MAX, numbers, starts), ramp<1, width>());
  const __m512i lanes = _mm512_maskz_permutexvar_epi8(UINT64_MAX, places, bytes);
  const __m512i ends = ~lanes & _mm512_set1_epi8(-128);
  const __m512i up_to_end = width == 4 ? _mm512_sub_epi32(ends, _mm512_set1_epi32(1))
                                       : _mm512_sub_epi64(ends, _mm512_set1_epi64(1));
  const __m512i groups = lanes & up_to_end & _mm512_set1_epi8(0x7f);
  return _mm512_madd_epi16(
      _mm512_maddubs_epi16(_mm512_set1_epi16(static_cast<int16_t>(0x8001)), groups),
      _mm512_set1_epi32(0x40000001));
}

// Of eight lanes of `width` bytes, from the `first`, stores those that have a bit in `wanted`.
template <int width>
TFRIO_TARGET TFRIO_INLINE void widen(__m512i lanes, size_t first, uint8_t wanted, int64_t* out) {
  constexpr uint64_t kLowBytes = 0x0101010101010101 * ((1 << width) - 1);
  const __m512i numbers = _mm512_add_epi8(ramp<8, 8>(), _mm512_set1_epi8(first));
  const __m512i places = _mm512_add_epi8(_mm512_slli_epi16(numbers, width / 2), ramp<1, width>());
  _mm512_mask_storeu_epi64(out, wanted, _mm512_maskz_permutexvar_epi8(kLowBytes, places, lanes));
}

// Up to 32 values of one byte each, with no branch on their number.
TFRIO_TARGET TFRIO_INLINE bool widen_few(Span packed, int64_t* out) {
  const uint64_t wanted = first_bits(packed.size);
  const __m512i bytes = _mm512_maskz_loadu_epi8(wanted, packed.data);
  for (size_t i = 0; i < 32; i += 8) widen<1>(bytes, i, wanted >> i, out + i);
  return _mm512_movepi8_mask(bytes) == 0;
}

TFRIO_TARGET bool decode(Span packed, int64_t* out, size_t values) {
  using Words = uint64_t __attribute__((vector_size(64)));
  if (values == packed.size && values && values <= 32) return widen_few(packed, out);
  for (const uint8_t* at = packed.data; at < packed.end();) {
    const size_t left = packed.end() - at;
    const __m512i bytes = _mm512_maskz_loadu_epi8(first_bits(left), at);
    const uint64_t more = _mm512_movepi8_mask(bytes), ends = ~more & first_bits(left);
    const size_t found = __builtin_popcountll(ends);
    if (found == 0 || found > values) return false;
    const __m512i starts = _mm512_maskz_compress_epi8(ends << 1 | 1, ramp<1, 64>());
    const uint64_t wanted = first_bits(found);
    const uint64_t two_more = more & more >> 1, four_more = two_more & two_more >> 2;
    if (!more) {
      for (size_t i = 0; i < found; i += 8) widen<1>(bytes, i, wanted >> i, out + i);
    } else if (!four_more) {
      for (size_t i = 0; i < found; i += 16) {
        const __m512i lanes = gather<4>(bytes, starts, i);
        widen<4>(lanes, 0, wanted >> i, out + i);
        widen<4>(lanes, 8, wanted >> i >> 8, out + i + 8);
      }
    } else if (!(four_more & four_more >> 4)) {
      for (size_t i = 0; i < found; i += 8) {
        const auto halves = Words(gather<8>(bytes, starts, i));
        const auto whole = (halves & 0x0fffffff) | (halves >> 32 << 28);
        _mm512_mask_storeu_epi64(out + i, wanted >> i, __m512i(whole));
      }
    } else {
      return avx2_kernel.decode({at, left}, out, values);
    }
    at += 64 - __builtin_clzll(ends);
    out += found;
    values -= found;
  }
  return values == 0;
}

// Encodes the values in lanes of `width` bytes, each of which has at most seven bits a byte.
template <int width>
TFRIO_TARGET TFRIO_INLINE uint8_t* put(__m512i lanes, uint8_t* out) {
  constexpr uint64_t kShifts = width == 4 ? 0x352e2720150e0700 : 0x312a231c150e0700;
  const __m512i top = _mm512_set1_epi8(-128), all = _mm512_set1_epi8(-1);
  const __m512i groups =
      _mm512_maskz_multishift_epi64_epi8(UINT64_MAX, _mm512_set1_epi64(kShifts), lanes) & ~top;
  // Ones up to the highest bit of a value, so the top bit of a byte says that another follows.
  const __m512i used =
      width == 4
          ? _mm512_maskz_srlv_epi32(0xffff, all, _mm512_lzcnt_epi32(groups | _mm512_set1_epi32(1)))
          : _mm512_maskz_srlv_epi64(0xff, all, _mm512_lzcnt_epi64(groups | _mm512_set1_epi64(1)));
  const uint64_t kept = _mm512_test_epi8_mask(used, used);
  _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, groups | (used & top)));
  return out + __builtin_popcountll(kept);
}

TFRIO_TARGET uint8_t* encode(const int64_t* values, size_t count, uint8_t* out) {
  constexpr size_t kLead = 2048;
  const __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  for (; count >= 16; values += 16, count -= 16) {
    prefetch(reinterpret_cast<const uint8_t*>(values), kLead);
    prefetch(reinterpret_cast<const uint8_t*>(values), kLead + 64);
    const __m512i first = _mm512_loadu_si512(values), second = _mm512_loadu_si512(values + 8);
    if (!_mm512_test_epi64_mask(first | second, _mm512_set1_epi64(-(int64_t{1} << 28)))) {
      out = put<4>(_mm512_permutex2var_epi32(first, even, second), out);
    } else if (!_mm512_test_epi64_mask(first | second, _mm512_set1_epi64(-(int64_t{1} << 56)))) {
      out = put<8>(second, put<8>(first, out));
    } else {
      out = encode_portably(values, 16, out);
    }
  }
  return avx2_kernel.encode(values, count, out);
}

}  // namespace

void add_avx512(std::vector<Kernel>& kernels) {
  const os::Cpu has = os::cpu();
  if (has.avx512bw && has.avx512cd && has.avx512vbmi && has.avx512vbmi2 && has.bmi2) {
    kernels.push_back({"avx512", count, decode, encode});
  }
}

}  // namespace tfrio::varint
#endif
