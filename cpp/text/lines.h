// Passes over the bytes of a text table, before it is split into cells.
#pragma once

#include "base/buffer.h"

namespace tfrio::text {

size_t count_line_feeds(Span lines);

// With one space in place of each run of spaces and tabs, and none at the ends of a line.
Buffer single_spaced(Span lines);

}  // namespace tfrio::text
