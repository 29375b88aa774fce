// Writers agree on one encoding of a short entry, so it can be confirmed by comparing words:
//
//   0a entry-size  0a key-size key  12 feature-size  kind list-size  0a values-size values
//
// Anything else goes the general way of message.h.
#pragma once

#include "example/dtype.h"
#include "example/varint.h"
#include "example/wire.h"

namespace tfrio::usual {

constexpr size_t kBeforeKey = 4;
constexpr size_t kAfterKey = 6;
constexpr size_t kLargestEntry = 0x7f;

// The six bytes between the key and `size` bytes of values.
constexpr uint64_t after_key(Kind kind, uint64_t size) {
  const uint64_t list_tag = wire::tag(static_cast<uint32_t>(kind), wire::kBytes);
  return (wire::kValue | 4 << 8 | list_tag << 16 | 2 << 24 | uint64_t{wire::kItem} << 32) +
         size * 0x010001000100;
}

// Loads that end at a known place and reach backwards stay inside the entry.
TFRIO_INLINE uint64_t load_after_key(const uint8_t* values) {
  return load<uint64_t>(values - 8) >> 16;
}

struct List {
  Kind kind;
  Span values;
};

// Of an entry without its first two bytes. The kind is `none` if it is not usual.
TFRIO_INLINE List list_of(Span entry) {
  if (entry.size <= 8 || entry.size > kLargestEntry || entry.data[0] != wire::kKey) return {};
  const size_t prefix_size = 2 + entry.data[1] + kAfterKey;
  if (prefix_size >= entry.size) return {};
  const Span values{entry.data + prefix_size, entry.size - prefix_size};
  const uint64_t found = load_after_key(values.data);
  const auto kind = static_cast<Kind>(found >> 19 & 3);
  const bool is_whole = kind != Kind::floats || values.size % 4 == 0;
  return {found == after_key(kind, values.size) && is_whole ? kind : Kind::none, values};
}

// `size` is a positive multiple of four.
TFRIO_INLINE void copy_floats(const uint8_t* values, size_t size, uint8_t* out) {
  store(out, load<uint32_t>(values));
  for (size_t i = 4; i < size; i += 4) {
    store(out + i, load<uint32_t>(values + i));
    asm("");  // Keeps this a short loop, not a call to memcpy.
  }
}

// Whether the `size` bytes before `end`, one to eight, are exactly one varint.
TFRIO_INLINE bool decode_one_int(const uint8_t* end, size_t size, uint8_t* out) {
  const size_t unused = 64 - 8 * size;
  const uint64_t word = load<uint64_t>(end - 8);
  if ((word ^ varint::kContinuationBits >> 8) & varint::kContinuationBits << unused) return false;
  store(out, varint::squeeze(word >> unused));
  return true;
}

// The same for one float or one varint, with no branch on which: where keys come in any order, that
// could not be predicted. It stores eight bytes even for a float.
TFRIO_INLINE bool decode_scalar(Kind kind, const uint8_t* end, size_t size, uint8_t* out) {
  const uint64_t if_int = -static_cast<uint64_t>(kind == Kind::ints);
  const size_t unused = -8 * size & 63;
  const uint64_t word = load<uint64_t>(end - 8), bytes = word >> unused;
  const uint64_t bad_int =
      ((word ^ varint::kContinuationBits >> 8) & varint::kContinuationBits << unused) |
      (size - 1) >> 3;
  if ((bad_int & if_int) | ((size ^ 4) & ~if_int)) return false;
  store(out, (varint::squeeze(bytes) & if_int) | (bytes & ~if_int));
  return true;
}

}  // namespace tfrio::usual
