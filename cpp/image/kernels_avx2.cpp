#if defined(__x86_64__)
#include <immintrin.h>

#include "image/kernels_vector.h"
#include "os/cpu.h"

#define TFRIO_TARGET __attribute__((target("avx2")))

namespace tfrio::image {
namespace {

// For each channel, the samples of two neighbouring pixels as 16-bit numbers.
constexpr auto kFirstPair = by_channels([](size_t channels, size_t i) -> size_t {
  return i % 2 ? kZeroLane : i / 4 + i / 2 % 2 * channels;
});

TFRIO_TARGET TFRIO_INLINE __m128i load16(const void* bytes) {
  return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}
TFRIO_TARGET TFRIO_INLINE __m256i in_both_halves(const Shuffle& shuffle) {
  return _mm256_broadcastsi128_si256(load16(shuffle.data()));
}

// Each half of a vector works on one of the two rows. `Taps` is 0 where it is not fixed.
template <size_t Taps>
struct TwoRows {
  const uint8_t *upper, *lower;
  const Filter::Window* windows;
  const uint16_t* weights;
  size_t channels, any_taps;
  __m256i first_pair, second_pair;

  TFRIO_TARGET TFRIO_INLINE static __m256i weighted(__m256i four, __m256i pair,
                                                    const uint16_t* two) {
    return _mm256_madd_epi16(_mm256_shuffle_epi8(four, pair), _mm256_set1_epi32(load<int>(two)));
  }

  // With seven fractional bits, which fit beside the level in 16.
  TFRIO_TARGET TFRIO_INLINE __m256i pixel(size_t x) const {
    const size_t taps = Taps ? Taps : any_taps;
    const uint16_t* const own = weights + x * taps;
    size_t at = windows[x].first * channels;
    __m256i sum = _mm256_setzero_si256();
    for (size_t i = 0; i < taps; i += 4, at += 4 * channels) {
      const __m256i four = _mm256_set_m128i(load16(lower + at), load16(upper + at));
      sum = _mm256_add_epi32(sum, weighted(four, first_pair, own + i));
      if (i + 2 < taps) sum = _mm256_add_epi32(sum, weighted(four, second_pair, own + i + 2));
    }
    return _mm256_srli_epi32(sum, kShortBits - 7);
  }

  TFRIO_TARGET TFRIO_INLINE __m256i two_pixels(size_t x) const {
    const __m256i rounds_off_seven_bits = _mm256_set1_epi16(1 << 8);
    return _mm256_mulhrs_epi16(_mm256_packs_epi32(pixel(x), pixel(x + 1)), rounds_off_seven_bits);
  }
};

template <size_t Taps>
TFRIO_TARGET void across_with(const Filter& filter, size_t channels, const Span from[2],
                              uint8_t* const to[2]) {
  const __m256i first_pair = in_both_halves(kFirstPair[channels]);
  const __m256i second_pair = _mm256_add_epi16(first_pair, _mm256_set1_epi16(2 * channels));
  const __m256i close_up = in_both_halves(kCloseUp[channels]);
  const TwoRows<Taps> rows{from[0].data, from[1].data,  filter.windows(), filter.weights(0),
                           channels,     filter.taps(), first_pair,       second_pair};
  const auto four_pixels = [&](size_t x) TFRIO_TARGET {
    return _mm256_shuffle_epi8(_mm256_packus_epi16(rows.two_pixels(x), rows.two_pixels(x + 2)),
                               close_up);
  };
  uint8_t *const upper = to[0], *const lower = to[1];
  const size_t width = filter.size();
  size_t x = 0;
  for (; x * channels + 16 <= width * channels; x += kPixelsAtOnce) {
    const __m256i pixels = four_pixels(x);
    store(upper + x * channels, _mm256_castsi256_si128(pixels));
    store(lower + x * channels, _mm256_extracti128_si256(pixels, 1));
  }
  for (; x < width; x += kPixelsAtOnce) {
    x = std::min(x, width - kPixelsAtOnce);
    const __m256i pixels = four_pixels(x);
    store_only_pixels(upper + x * channels, channels, _mm256_castsi256_si128(pixels));
    store_only_pixels(lower + x * channels, channels, _mm256_extracti128_si256(pixels, 1));
  }
}

void across(const Filter& filter, size_t channels, const Span from[2], uint8_t* const to[2]) {
  if (filter.size() < kPixelsAtOnce || !has_spare_bytes(filter, channels, from))
    return across_portably(filter, channels, from, to);
  constexpr Across* kByPairs[] = {across_with<0>, across_with<2>, across_with<4>, across_with<6>};
  kByPairs[filter.taps() <= 6 ? filter.taps() / 2 : 0](filter, channels, from, to);
}

// `Count` is 0 where it is not fixed.
template <size_t Count>
TFRIO_TARGET void down_with(const Filter& filter, size_t y, const uint8_t* const* __restrict rows,
                            size_t bytes, uint8_t* __restrict to) {
  const size_t count = Count ? Count : filter.windows()[y].count;
  __m256i weights[Count ? Count : kMostShortTaps];
  for (size_t i = 0; i < count; ++i) weights[i] = _mm256_set1_epi16(filter.weights(y)[i]);
  const __m256i zero = _mm256_setzero_si256(), start = _mm256_set1_epi16(start_of_sum(count));
  for (size_t next = 0; next < bytes; next += 32) {
    const size_t at = std::min(next, bytes - 32);
    __m256i left = start, right = start;
    for (size_t i = 0; i < count; ++i) {
      const __m256i row = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(rows[i] + at));
      left =
          _mm256_add_epi16(left, _mm256_mulhi_epu16(_mm256_unpacklo_epi8(zero, row), weights[i]));
      right =
          _mm256_add_epi16(right, _mm256_mulhi_epu16(_mm256_unpackhi_epi8(zero, row), weights[i]));
    }
    left = _mm256_srli_epi16(left, kFractionBits);
    right = _mm256_srli_epi16(right, kFractionBits);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), _mm256_packus_epi16(left, right));
  }
}

void down(const Filter& filter, size_t y, const uint8_t* const* rows, size_t bytes, uint8_t* to) {
  if (bytes < 32) return down_portably(filter, y, rows, bytes, to);
  constexpr Down* kByCount[] = {down_with<0>, down_with<0>, down_with<2>, down_with<3>,
                                down_with<4>};
  const size_t count = filter.windows()[y].count;
  kByCount[count <= 4 ? count : 0](filter, y, rows, bytes, to);
}

}  // namespace

void add_avx2(std::vector<Kernel>& kernels) {
  if (os::cpu().avx2) kernels.push_back({"avx2", across, down});
}

}  // namespace tfrio::image
#endif
