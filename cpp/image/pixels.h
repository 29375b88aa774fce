// Pictures in memory: rows of interleaved bytes.
#pragma once

#include "base/bytes.h"

namespace tfrio::image {

constexpr size_t kMostChannels = 4;

struct Box {
  size_t top, left, height, width;

  bool lies_in(size_t image_height, size_t image_width) const {
    return height && width && top < image_height && left < image_width &&
           height <= image_height - top && width <= image_width - left;
  }
};

// Owns nothing.
template <class Byte>
struct Picture {
  Byte* data;
  size_t height, width, channels;

  size_t row_bytes() const { return width * channels; }
  size_t bytes() const { return height * row_bytes(); }
  Byte* row(size_t y) const { return data + y * row_bytes(); }
};

using Source = Picture<const uint8_t>;
using Target = Picture<uint8_t>;

// How a source becomes a target: it is cropped, resized, and then mirrored.
struct View {
  Box crop;
  bool flip = false;
  bool nearest = false;
};

}  // namespace tfrio::image
