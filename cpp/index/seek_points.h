// Places where inflating a gzip or zlib file can begin, so that one record does not cost the whole
// file. zlib does the inflating. The entries of the table (docs/formats.md) are:
//
//   the number of points, P; then 1 for gzip, or 0 for zlib
//   P + 1 times   the offset in the content, the offset in the file in bits, the window's first
//   entry each window   its size in bytes, and then its bytes: a zlib stream of the content before
//   the point
//
// The last of the P + 1 only holds the sizes.
#pragma once

#include "index/table.h"

#ifdef TFRIO_ZLIB

namespace tfrio {

constexpr std::string_view kSeekPointsMagic = "TFRIOGZP";

class Inflater;

class SeekPoints {
 public:
  // All of these throw Cause::stale where the table makes no sense.
  explicit SeekPoints(Table table);

  const Table& table() const { return table_; }
  // The part of the file that holds this part of the content.
  Extent stored_extent(Extent wanted) const;
  // `stored` is the file's bytes at `stored_extent(wanted)`. False if they do not inflate.
  bool inflate(Span stored, Extent wanted, uint8_t* out) const;

 private:
  struct Point {
    uint64_t content, bit, window;
  };

  Point point(size_t number) const;
  size_t last_at_or_before(uint64_t content) const;
  Buffer window_at(uint64_t entry) const;

  Table table_;
  size_t points_;
  bool is_gzip_;
};

// Inflates a whole file, with every check of its streams, and notes points on the way.
class SeekPointsBuilder {
 public:
  // Points are about `spacing` bytes of content apart: they can only lie between deflate blocks.
  SeekPointsBuilder(bool is_gzip, uint64_t spacing);
  ~SeekPointsBuilder();

  // Takes from the front of `stored`, and fills `content` up to `most`. Call it until that comes
  // back empty. Throws Cause::corrupt.
  void inflate(Span& stored, size_t most, Buffer& content);
  // Throws Cause::truncated.
  SeekPoints finish(Identity identity);

 private:
  void add_point();

  const std::unique_ptr<Inflater> stream_;
  const bool is_gzip_;
  const uint64_t spacing_;
  uint64_t stored_ = 0, content_ = 0, next_point_ = 0;
  bool inside_stream_ = false;
  std::vector<uint64_t> points_, windows_;
};

}  // namespace tfrio

#endif
