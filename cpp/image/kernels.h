// The two passes of a resize. All usable kernels give the same bytes.
#pragma once

#include <vector>

#include "image/filter.h"

namespace tfrio::image {

// Resizes or mirrors two rows, which may be the same one. Each span starts with a row's pixels, and
// may go on past them: with `spare_bytes` more, vectors can be loaded up to the row's end.
using Across = void(const Filter& filter, size_t channels, const Span from[2],
                    uint8_t* const to[2]);
// Blends the `rows` of the window of output `y`, which have `bytes` each.
using Down = void(const Filter& filter, size_t y, const uint8_t* const* rows, size_t bytes,
                  uint8_t* to);

struct Kernel {
  const char* name;
  Across* across;
  Down* down;
};

// These use the short weights, and are for filters of at most `kMostShortTaps`. They differ from
// Pillow by one level, where a sum lies very near the middle between two.
constexpr size_t kMostShortTaps = 64;
std::vector<Kernel> usable_kernels();
extern const Kernel kernel;

// Gives Pillow's very bytes, more slowly.
extern const Kernel exact_kernel;

inline size_t spare_bytes(const Filter& filter) { return 4 * filter.taps() + 16; }

// For the kernels' own files.
inline bool has_spare_bytes(const Filter& filter, size_t channels, const Span from[2]) {
  const size_t wanted = filter.inputs() * channels + spare_bytes(filter);
  return from[0].size >= wanted && from[1].size >= wanted;
}
// `Down` sums in 16 bits, of which `kFractionBits` are below the point, and cuts off the rest of
// each product. It starts from a half, which rounds, plus what the cuts lose on average.
constexpr int kFractionBits = 7;
inline uint16_t start_of_sum(size_t count) { return (1 << (kFractionBits - 1)) + count / 2; }
Across across_portably;
Down down_portably;
void add_avx2(std::vector<Kernel>& kernels);
void add_neon(std::vector<Kernel>& kernels);

}  // namespace tfrio::image
