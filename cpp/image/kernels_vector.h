// What the vector kernels share. A pixel takes four lanes, whatever its channels.
#pragma once

#include <algorithm>
#include <array>

#include "image/kernels.h"
#include "image/pixels.h"

namespace tfrio::image {

constexpr size_t kPixelsAtOnce = 4;
constexpr uint8_t kZeroLane = 0x80;  // An index that gives zero, in both instruction sets.

using Shuffle = std::array<uint8_t, 16>;

template <class Make>
constexpr std::array<Shuffle, kMostChannels + 1> by_channels(Make make) {
  std::array<Shuffle, kMostChannels + 1> shuffles{};
  for (size_t channels = 1; channels <= kMostChannels; ++channels) {
    for (size_t i = 0; i < 16; ++i) shuffles[channels][i] = make(channels, i);
  }
  return shuffles;
}

// Drops the lanes that four pixels do not use.
constexpr auto kCloseUp =
    by_channels([](size_t channels, size_t i) { return i / channels * 4 + i % channels; });

// Writes the four pixels at the start of a vector, and nothing after them.
template <class Vector>
TFRIO_INLINE void store_only_pixels(uint8_t* to, size_t channels, Vector pixels) {
  uint8_t bytes[16];
  store(bytes, pixels);
  for (size_t at = 0; at < kPixelsAtOnce * channels; at += 4)
    store(to + at, load<uint32_t>(bytes + at));
}

}  // namespace tfrio::image
