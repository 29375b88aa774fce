// The TFRecord frame (docs/formats.md). A file is frames and nothing else.
//
//   | u64 length | u32 masked CRC of the length | payload | u32 masked CRC of the payload |
#pragma once

#include "crc32c/crc32c.h"

namespace tfrio {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFooterBytes = 4;
constexpr size_t kFrameOverhead = kHeaderBytes + kFooterBytes;
constexpr uint64_t kLongestPayload = uint64_t{1} << 62;  // so that adding to a length is safe

inline uint32_t masked(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8; }

// A copy, so that a length cannot change between its check and its use.
struct Header {
  uint64_t length;
  uint32_t checksum;

  static Header at(const uint8_t* frame) {
    return {load<uint64_t>(frame), load<uint32_t>(frame + 8)};
  }
  static Header of(uint64_t length) { return {length, masked(crc32c::kernel.of_word(length))}; }
  bool sound() const { return of(length).checksum == checksum; }
};

// The payload's footer must follow it in memory.
inline bool payload_is_sound(Span payload) {
  return masked(crc32c::of(payload)) == load<uint32_t>(payload.end());
}

// Each header gives the next one's place, so a scan would wait for memory at every step. This has
// the coming ones on their way: among short frames every line ahead, and among long ones the place
// where a header would be if they were all as long as the last.
TFRIO_INLINE void prefetch_headers(const uint8_t* frame, size_t frame_size) {
  constexpr size_t kShortFrame = 1536, kLead = 4096;
  if (frame_size > kShortFrame) return prefetch(frame, 16 * frame_size);
  for (size_t at = 0; at < frame_size; at += 256) {
    for (size_t line = 0; line < 256; line += 64) prefetch(frame, kLead + at + line);
  }
}

// Writes the header and the footer around a payload that is already in place.
inline void seal_frame(uint8_t* frame, size_t length) {
  store<uint64_t>(frame, length);
  store(frame + 8, Header::of(length).checksum);
  store(frame + kHeaderBytes + length, masked(crc32c::of({frame + kHeaderBytes, length})));
}

}  // namespace tfrio
