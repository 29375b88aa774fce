// Reads one cell of a text table, if it is a plain number such as -12 or 1.5E-03. All other
// spellings, and all messages, are left to Python. So is what starts as an identifier does: 007,
// or, among integers, +49. A cell is not empty, and memory may be read back from it to `first`.
#pragma once

#include <charconv>

#include "base/bytes.h"

namespace tfrio::text {

using Bytes = uint8_t __attribute__((vector_size(16)));
using Pairs = uint16_t __attribute__((vector_size(16)));
using Words = uint64_t __attribute__((vector_size(16)));

constexpr size_t kShort = sizeof(Bytes);
constexpr double kPowers[kShort] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

TFRIO_INLINE Bytes mask_of_last(size_t count) {
  static constexpr uint64_t kMasks[] = {0, 0, UINT64_MAX, UINT64_MAX};
  return load<Bytes>(reinterpret_cast<const uint8_t*>(kMasks) + count);
}

// The sum must fit a byte.
TFRIO_INLINE uint64_t sum_of_bytes(uint64_t word) { return word * 0x0101010101010101 >> 56; }

// A number's digits, and how many of them follow its decimal mark.
struct Decimal {
  int64_t digits;
  size_t places;
};

// Reads digits with at most one mark, if they fit a vector, with no branch on their lengths.
// It looks back from the end of `text`, but not before `first`.
template <bool has_marks>
TFRIO_INLINE bool read_short(Span text, const uint8_t* first, uint8_t mark, Decimal& out) {
  if (text.size > kShort || static_cast<size_t>(text.end() - first) <= kShort) return false;
  Bytes bytes = load<Bytes>(text.end() - kShort);
  size_t count = text.size;
  out.places = 0;
  if constexpr (has_marks) {
    constexpr Bytes kFromEnd = {16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1};
    const auto marks = Words(Bytes(bytes == mark) & mask_of_last(count) & kFromEnd);
    // Of two marks this is the place of neither, so both stay and are refused below.
    const size_t from_end = sum_of_bytes(marks[0] + marks[1]);
    if (from_end > count) return false;
    if (from_end) {
      out.places = from_end - 1;
      const Bytes after = mask_of_last(out.places);
      bytes = (bytes & after) | (load<Bytes>(text.end() - kShort - 1) & ~after);
      --count;
    }
  }
  bytes = (bytes - '0') & mask_of_last(count);
  const auto others = Words(bytes > 9);
  if (count == 0 || (others[0] | others[1])) return false;
  const auto pairs = Words(Pairs(bytes) * uint16_t{10 << 8 | 1} >> 8);
  const auto join = [](uint64_t word) {
    return (word * (100 << 16 | 1) >> 16 & 0x0000ffff0000ffff) * (uint64_t{10000} << 32 | 1) >> 32;
  };
  out.digits = join(pairs[0]) * 100000000 + join(pairs[1]);
  return true;
}

// Any float without a sign.
bool read_long(Span text, uint8_t mark, double& out);

// Gives the double that is nearest to the cell.
TFRIO_INLINE bool read_float(Span cell, const uint8_t* first, uint8_t mark, double& out) {
  const uint8_t lead = cell.data[0];
  if (cell.size > 1 && ((lead ^ '0') | (cell.data[1] == mark)) == 0) return false;
  const size_t sign = (lead == '-') | (lead == '+');
  const Span text{cell.data + sign, cell.size - sign};
  double magnitude;
  if (Decimal decimal; read_short<true>(text, first, mark, decimal)) {
    // Up to 15 digits, a double holds both exactly. Sixteen have no places. So this rounds once.
    magnitude = static_cast<double>(decimal.digits) / kPowers[decimal.places];
  } else if (!read_long(text, mark, magnitude)) {
    return false;
  }
  store(&out, load<uint64_t>(&magnitude) | uint64_t{lead == '-'} << 63);
  return true;
}

TFRIO_INLINE bool read_integer(Span cell, const uint8_t* first, int64_t& out) {
  if (cell.size > 1 && cell.data[0] == '0') return false;
  const int64_t sign = cell.data[0] == '-';
  if (Decimal decimal; read_short<false>({cell.data + sign, cell.size - sign}, first, 0, decimal)) {
    out = (decimal.digits ^ -sign) + sign;
    return true;
  }
  const char *const begin = cell.text().data(), *const end = begin + cell.size;
  const auto [stop, error] = std::from_chars(begin, end, out);
  return stop == end && error == std::errc();
}

}  // namespace tfrio::text
