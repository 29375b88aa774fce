#include "image/kernels.h"

#include <algorithm>

#include "base/kernels.h"

namespace tfrio::image {
namespace {

// What differs between the portable kernel and the exact one.
struct Short {
  using Sum = uint16_t;
  static constexpr int kBits = kShortBits;
  static const uint16_t* weights(const Filter& filter, size_t i) { return filter.weights(i); }
  static Sum start(size_t count) { return start_of_sum(count); }
  static Sum product(uint32_t sample, uint32_t weight) {
    return sample * weight >> (kBits - kFractionBits);
  }
  static uint8_t level(Sum sum) { return sum >> kFractionBits; }
};

struct Exact {
  using Sum = uint32_t;
  static constexpr int kBits = kExactBits;
  static const uint32_t* weights(const Filter& filter, size_t i) { return filter.exact_weights(i); }
  static Sum start(size_t) { return 1 << (kBits - 1); }
  static Sum product(uint32_t sample, uint32_t weight) { return sample * weight; }
  // Very many rounded weights can add up to over one.
  static uint8_t level(Sum sum) { return std::min<Sum>(sum >> kBits, 255); }
};

template <class Arithmetic, size_t Channels>
void across_row(const Filter& filter, const uint8_t* from, uint8_t* to) {
  constexpr int kBits = Arithmetic::kBits;
  for (size_t x = 0; x < filter.size(); ++x) {
    const auto [first, count] = filter.windows()[x];
    const auto* const weights = Arithmetic::weights(filter, x);
    const uint8_t* pixel = from + first * Channels;
    uint32_t sums[Channels] = {};
    for (size_t i = 0; i < count; ++i, pixel += Channels) {
      for (size_t c = 0; c < Channels; ++c) sums[c] += pixel[c] * weights[i];
    }
    for (uint32_t sum : sums) *to++ = std::min((sum + (1 << (kBits - 1))) >> kBits, 255u);
  }
}

template <class Arithmetic>
void across(const Filter& filter, size_t channels, const Span from[2], uint8_t* const to[2]) {
  constexpr decltype(&across_row<Arithmetic, 1>) kByChannels[] = {
      across_row<Arithmetic, 1>, across_row<Arithmetic, 2>, across_row<Arithmetic, 3>,
      across_row<Arithmetic, 4>};
  for (size_t row = 0; row < 2; ++row) kByChannels[channels - 1](filter, from[row].data, to[row]);
}

template <class Arithmetic>
void down(const Filter& filter, size_t y, const uint8_t* const* rows, size_t bytes, uint8_t* to) {
  constexpr size_t kBlock = 256;  // A row at a time over a block, so that compilers vectorise it.
  const size_t count = filter.windows()[y].count;
  for (size_t start = 0; start < bytes; start += kBlock) {
    const size_t size = std::min(kBlock, bytes - start);
    typename Arithmetic::Sum sums[kBlock];
    std::fill_n(sums, size, Arithmetic::start(count));
    for (size_t row = 0; row < count; ++row) {
      const auto weight = Arithmetic::weights(filter, y)[row];
      for (size_t i = 0; i < size; ++i)
        sums[i] += Arithmetic::product(rows[row][start + i], weight);
    }
    std::transform(sums, sums + size, to + start, Arithmetic::level);
  }
}

}  // namespace

void across_portably(const Filter& filter, size_t channels, const Span from[2],
                     uint8_t* const to[2]) {
  across<Short>(filter, channels, from, to);
}

void down_portably(const Filter& filter, size_t y, const uint8_t* const* rows, size_t bytes,
                   uint8_t* to) {
  down<Short>(filter, y, rows, bytes, to);
}

std::vector<Kernel> usable_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  add_avx2(kernels);
#elif defined(__aarch64__)
  add_neon(kernels);
#endif
  kernels.push_back({"portable", across_portably, down_portably});
  return kernels;
}

const Kernel kernel = choose_kernel(usable_kernels());
const Kernel exact_kernel = {"exact", across<Exact>, down<Exact>};

}  // namespace tfrio::image
