#include "record/framing.h"

#include <stdexcept>

#include "record/format.h"

namespace tfrio {
namespace {

Span frame_at(Span frames, size_t offset) {
  const size_t left = frames.size - offset;
  if (left >= kFrameOverhead) {
    const uint64_t length = load<uint64_t>(frames.data + offset);
    if (length <= left - kFrameOverhead) return {frames.data + offset, length + kFrameOverhead};
  }
  throw std::invalid_argument("these bytes are not whole frames");
}

}  // namespace

void append_frame(Span payload, Buffer& frames) {
  uint8_t* frame = frames.grow(payload.size + kFrameOverhead);
  copy_bytes(frame + kHeaderBytes, payload.data, payload.size);
  seal_frame(frame, payload.size);
}

std::vector<Buffer> deal_frames(Span frames, size_t shards, size_t& turn) {
  std::vector<Buffer> hands(shards);
  for (size_t offset = 0; offset < frames.size; turn = turn + 1 == shards ? 0 : turn + 1) {
    const Span frame = frame_at(frames, offset);
    hands.at(turn).append(frame);
    offset += frame.size;
  }
  return hands;
}

size_t frames_that_fit(Span frames, size_t room, bool at_least_one) {
  if (frames.size <= room) return frames.size;
  size_t taken = at_least_one ? frame_at(frames, 0).size : 0;
  while (taken < frames.size) {
    const size_t with_next = taken + frame_at(frames, taken).size;
    if (with_next > room) break;
    taken = with_next;
  }
  return taken;
}

}  // namespace tfrio
