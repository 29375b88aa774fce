// The weights that resize one axis.
#pragma once

#include <vector>

#include "base/bytes.h"

namespace tfrio::image {

// Weights are fixed-point numbers. The exact ones are Pillow's. The short ones suit 16-bit
// multipliers, and add up to one, or to the largest number below it if a sample stands alone.
constexpr int kExactBits = 22, kShortBits = 15;

// Output `i` is the weighted sum of `count` samples from `first` on. Further weights are zero.
class Filter {
 public:
  struct Window {
    uint32_t first, count;
  };

  // A triangle that widens as the axis shrinks, which is what antialiases.
  void make_bilinear(size_t from, size_t to);
  void make_nearest(size_t from, size_t to);
  // Reverses the outputs.
  void mirror();

  size_t size() const { return windows_.size(); }
  size_t inputs() const { return inputs_; }
  // How many weights each output has. It is even.
  size_t taps() const { return taps_; }
  const Window* windows() const { return windows_.data(); }
  const uint32_t* exact_weights(size_t i) const { return exact_.data() + i * taps_; }
  const uint16_t* weights(size_t i) const { return short_.data() + i * taps_; }

 private:
  void reset(size_t from, size_t to, size_t most_samples);
  void shorten(size_t i);

  size_t inputs_ = 0, taps_ = 0;
  std::vector<Window> windows_;
  std::vector<uint32_t> exact_;
  std::vector<uint16_t> short_;
  std::vector<double> heights_;
};

}  // namespace tfrio::image
