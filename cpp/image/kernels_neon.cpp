#if defined(__aarch64__)
#include <arm_neon.h>

#include "image/kernels_vector.h"

namespace tfrio::image {
namespace {

// The channels of one pixel, and then of the next, as 16-bit numbers.
constexpr auto kSpreadPair = by_channels([](size_t channels, size_t i) -> size_t {
  return i % 2 ? kZeroLane : i / 2 % 4 + i / 8 * channels;
});

void across_row(const Filter& filter, size_t channels, const uint8_t* from, uint8_t* to) {
  const uint8x16_t spread = vld1q_u8(kSpreadPair[channels].data());
  const uint8x16_t close_up = vld1q_u8(kCloseUp[channels].data());
  const Filter::Window* const windows = filter.windows();
  const uint16_t* const weights = filter.weights(0);
  const size_t width = filter.size(), taps = filter.taps();
  for (size_t next = 0; next < width; next += kPixelsAtOnce) {
    const size_t x = std::min(next, width - kPixelsAtOnce);
    uint32x4_t sums[kPixelsAtOnce] = {};
    for (size_t i = 0; i < taps; i += 2) {
      for (size_t n = 0; n < kPixelsAtOnce; ++n) {
        const uint8x16_t bytes = vld1q_u8(from + (windows[x + n].first + i) * channels);
        const uint16x8_t pair = vreinterpretq_u16_u8(vqtbl1q_u8(bytes, spread));
        const uint16x4_t two = vcreate_u16(load<uint32_t>(weights + (x + n) * taps + i));
        sums[n] = vmlal_lane_u16(sums[n], vget_low_u16(pair), two, 0);
        sums[n] = vmlal_high_lane_u16(sums[n], pair, two, 1);
      }
    }
    const auto two_pixels = [&](size_t n) {
      return vqmovn_u16(
          vcombine_u16(vrshrn_n_u32(sums[n], kShortBits), vrshrn_n_u32(sums[n + 1], kShortBits)));
    };
    const uint8x16_t pixels = vqtbl1q_u8(vcombine_u8(two_pixels(0), two_pixels(2)), close_up);
    if ((width - x) * channels >= 16) {
      vst1q_u8(to + x * channels, pixels);
    } else {
      store_only_pixels(to + x * channels, channels, pixels);
    }
  }
}

void across(const Filter& filter, size_t channels, const Span from[2], uint8_t* const to[2]) {
  if (filter.size() < kPixelsAtOnce || !has_spare_bytes(filter, channels, from))
    return across_portably(filter, channels, from, to);
  for (size_t row = 0; row < 2; ++row) across_row(filter, channels, from[row].data, to[row]);
}

// The samples times the weight, with `kFractionBits`.
TFRIO_INLINE uint16x8_t weighted(uint8x8_t samples, uint16_t weight) {
  return vreinterpretq_u16_s16(vqdmulhq_n_s16(
      vreinterpretq_s16_u16(vshll_n_u8(samples, kFractionBits)), static_cast<int16_t>(weight)));
}

void down(const Filter& filter, size_t y, const uint8_t* const* rows, size_t bytes, uint8_t* to) {
  if (bytes < 16) return down_portably(filter, y, rows, bytes, to);
  const size_t count = filter.windows()[y].count;
  const uint16_t* const weights = filter.weights(y);
  for (size_t next = 0; next < bytes; next += 16) {
    const size_t at = std::min(next, bytes - 16);
    uint16x8_t left = vdupq_n_u16(start_of_sum(count)), right = left;
    for (size_t i = 0; i < count; ++i) {
      const uint8x16_t row = vld1q_u8(rows[i] + at);
      left = vaddq_u16(left, weighted(vget_low_u8(row), weights[i]));
      right = vaddq_u16(right, weighted(vget_high_u8(row), weights[i]));
    }
    vst1q_u8(to + at,
             vcombine_u8(vshrn_n_u16(left, kFractionBits), vshrn_n_u16(right, kFractionBits)));
  }
}

}  // namespace

void add_neon(std::vector<Kernel>& kernels) { kernels.push_back({"neon", across, down}); }

}  // namespace tfrio::image
#endif
