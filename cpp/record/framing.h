// Frames for writing, and their division among shards.
#pragma once

#include <vector>

#include "base/buffer.h"

namespace tfrio {

void append_frame(Span payload, Buffer& frames);

// Deals whole frames to `shards` buffers in turn. `turn` is the next shard's number, and moves on.
std::vector<Buffer> deal_frames(Span frames, size_t shards, size_t& turn);

// The size of the leading frames that fit in `room` bytes; of one at least, if `at_least_one`.
size_t frames_that_fit(Span frames, size_t room, bool at_least_one);

}  // namespace tfrio
