#include "text/lines.h"

#include <algorithm>

namespace tfrio::text {

size_t count_line_feeds(Span lines) {
  constexpr size_t kRun = 192;  // A count that fits a byte lets the compiler use whole vectors.
  size_t total = 0, at = 0;
  for (; at + kRun <= lines.size; at += kRun) {
    uint8_t count = 0;
    for (size_t i = 0; i < kRun; ++i) count += lines.data[at + i] == '\n';
    total += count;
  }
  return total + std::count(lines.data + at, lines.end(), '\n');
}

Buffer single_spaced(Span lines) {
  Buffer result;
  uint8_t* const out = result.grow(lines.size + 8);
  size_t size = 0;
  bool in_cells = false;  // whether this line has had a cell
  bool owes_space = false;
  for (const uint8_t* at = lines.data; at < lines.end();) {
    const uint8_t byte = *at++;
    if (byte == ' ' || byte == '\t') {
      owes_space = in_cells;
      continue;
    }
    in_cells = byte != '\n' && byte != '\r';
    out[size] = ' ';
    size += owes_space & in_cells;
    owes_space = false;
    out[size++] = byte;
    // The rest of a cell goes a word at a time, as far as a space or a control character.
    for (size_t taken = 8; in_cells && taken == 8 && lines.end() - at >= 8;) {
      const uint64_t word = load<uint64_t>(at);
      const uint64_t stops = (word - 0x2121212121212121) & ~word & 0x8080808080808080;
      taken = stops ? __builtin_ctzll(stops) / 8 : 8;
      store(out + size, word);
      at += taken;
      size += taken;
    }
  }
  result.resize(size);
  return result;
}

}  // namespace tfrio::text
