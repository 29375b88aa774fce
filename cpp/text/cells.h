// Reads many cells that are all plain numbers (number.h), or tells that they are not.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.h"

namespace tfrio::text {

// One column, as Arrow holds strings. `offsets` has `count + 1` entries, which are not trusted.
struct Cells {
  Span bytes;
  const int32_t* offsets;
  size_t count;
};

// These fill out[0, count), with zero for an empty cell.
bool read_integers(const Cells& cells, int64_t* out);
bool read_floats(const Cells& cells, char decimal_mark, double* out);

constexpr char kInteger = 'i', kFloat = 'f', kSkipped = '-';

// Whole lines, with no quotes or comments, as an int64 or a double column for each of `kinds`; a
// skipped one stays empty. A space as the delimiter stands for any run of spaces and tabs. Blank
// lines are passed over. An empty cell, or a row of another width, makes the lines not plain.
std::optional<std::vector<Buffer>> read_rows(Span lines, char delimiter, char decimal_mark,
                                             std::string_view kinds);

}  // namespace tfrio::text
