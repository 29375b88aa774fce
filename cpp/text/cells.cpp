#include "text/cells.h"

#include <algorithm>

#include "text/lines.h"
#include "text/number.h"

namespace tfrio::text {
namespace {

constexpr size_t kStretch = 64;

template <class Number, class Read>
TFRIO_INLINE bool read_all(Cells cells, Number* out, Read&& read) {
  for (size_t i = 0; i < cells.count; ++i) {
    const auto begin = static_cast<size_t>(cells.offsets[i]);
    const auto end = static_cast<size_t>(cells.offsets[i + 1]);
    if (begin > end || end > cells.bytes.size) return false;
    if (begin == end) {
      out[i] = 0;
    } else if (!read(Span{cells.bytes.data + begin, end - begin}, cells.bytes.data, out[i])) {
      return false;
    }
  }
  return true;
}

// A bit for each of `kStretch` bytes that ends a cell.
TFRIO_INLINE uint64_t cell_ends(const uint8_t* stretch, uint8_t delimiter, uint8_t other) {
  constexpr Bytes kBits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  uint64_t ends = 0;
  for (size_t at = 0; at < kStretch; at += sizeof(Bytes)) {
    const auto bytes = load<Bytes>(stretch + at);
    const auto found = (bytes == delimiter) | (bytes == other) | (bytes == '\n') | (bytes == '\r');
    const auto bits = Words(Bytes(found) & kBits);
    ends |= (sum_of_bytes(bits[0]) | sum_of_bytes(bits[1]) << 8) << at;
  }
  return ends;
}

}  // namespace

bool read_integers(const Cells& cells, int64_t* out) { return read_all(cells, out, read_integer); }

bool read_floats(const Cells& cells, char decimal_mark, double* out) {
  return read_all(cells, out, [=](Span cell, const uint8_t* first, double& one) {
    return read_float(cell, first, decimal_mark, one);
  });
}

std::optional<std::vector<Buffer>> read_rows(Span lines, char delimiter, char decimal_mark,
                                             std::string_view kinds) {
  const size_t width = kinds.size();
  if (width == 0 || lines.size == 0 || lines.end()[-1] != '\n') return std::nullopt;
  const size_t most_rows = std::min(count_line_feeds(lines), lines.size / width);
  std::vector<Buffer> columns(width);
  for (size_t column = 0; column < width; ++column) {
    if (kinds[column] != kSkipped) columns[column].reserve(8 * most_rows);
  }
  const bool by_spaces = delimiter == ' ';
  const uint8_t other = by_spaces ? '\t' : delimiter;
  const uint8_t* start = lines.data;
  size_t row = 0, column = 0;
  for (size_t at = 0; at < lines.size; at += kStretch) {
    const uint8_t* const stretch = lines.data + at;
    uint64_t ends;
    if (const size_t left = lines.size - at; TFRIO_LIKELY(left >= kStretch)) {
      ends = cell_ends(stretch, delimiter, other);
    } else {
      uint8_t padded[kStretch] = {};
      std::memcpy(padded, stretch, left);
      ends = cell_ends(padded, delimiter, other) & ((uint64_t{1} << left) - 1);
    }
    for (; ends; ends &= ends - 1) {
      const uint8_t* const end = stretch + __builtin_ctzll(ends);
      const Span cell{start, static_cast<size_t>(end - start)};
      const bool ends_line = *end == '\n' || *end == '\r';
      start = end + 1;
      if (TFRIO_LIKELY(cell.size > 0)) {
        if (column == width || row == most_rows) return std::nullopt;
        const Buffer& values = columns[column];
        const char kind = kinds[column++];
        const bool is_plain =
            kind == kFloat
                ? read_float(cell, lines.data, decimal_mark, values.data<double>()[row])
                : kind == kSkipped || read_integer(cell, lines.data, values.data<int64_t>()[row]);
        if (!is_plain) return std::nullopt;
      } else if (!by_spaces && !(ends_line && column == 0)) {
        return std::nullopt;
      }
      if (ends_line && column > 0) {
        if (column < width) return std::nullopt;
        column = 0;
        ++row;
      }
    }
  }
  for (size_t i = 0; i < width; ++i) columns[i].resize(kinds[i] == kSkipped ? 0 : 8 * row);
  return columns;
}

}  // namespace tfrio::text
