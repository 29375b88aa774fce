#include "index/seek_points.h"

#ifdef TFRIO_ZLIB

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/fault.h"

namespace tfrio {
namespace {

constexpr int kRaw = -15, kZlib = 15, kGzip = 31;  // zlib's "window bits"
constexpr size_t kWindowBytes = 32 << 10;
constexpr size_t kMostAtOnce = 1 << 30;  // zlib counts in 32 bits.
constexpr size_t kFirstPoint = 2, kEntriesAPoint = 3;
// What zlib's `data_type` says.
constexpr int kUnusedBits = 7, kInLastBlock = 64, kBetweenBlocks = 128;

[[noreturn]] void refuse() {
  throw Fault(Cause::stale, "the seek points make no sense; build them again with `tfrio index`");
}

}  // namespace

class Inflater : public z_stream {
 public:
  explicit Inflater(int window_bits) : z_stream{} {
    if (inflateInit2(this, window_bits) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  ~Inflater() { inflateEnd(this); }

  // Takes from the front of `in`, and adds to `made` what it wrote. Returns zlib's status.
  int step(Span& in, uint8_t* out, size_t room, int flush, uint64_t& made) {
    next_in = in.data;
    avail_in = std::min(in.size, kMostAtOnce);
    next_out = out;
    avail_out = std::min(room, kMostAtOnce);
    const int status = inflate(this, flush);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    in = {next_in, in.size - (next_in - in.data)};
    made += next_out - out;
    return status;
  }
};

SeekPoints::SeekPoints(Table table) : table_(std::move(table)) {
  const auto guarded = table_.files();
  const MappedRead reading(guarded);
  if (table_.size() < kFirstPoint || table_[0] == 0 ||
      table_[0] >= (table_.size() - kFirstPoint) / kEntriesAPoint) {
    refuse();
  }
  points_ = table_[0];
  is_gzip_ = table_[1];
}

SeekPoints::Point SeekPoints::point(size_t number) const {
  const size_t first = kFirstPoint + kEntriesAPoint * number;
  return {table_[first], table_[first + 1], table_[first + 2]};
}

size_t SeekPoints::last_at_or_before(uint64_t content) const {
  size_t found = 0;
  for (size_t span = points_; span > 1; span -= span / 2) {
    if (point(found + span / 2).content <= content) found += span / 2;
  }
  if (point(found).content > content) refuse();
  return found;
}

Extent SeekPoints::stored_extent(Extent wanted) const {
  const auto guarded = table_.files();
  const MappedRead reading(guarded);
  const uint64_t start = point(last_at_or_before(wanted.offset)).bit / 8;
  const uint64_t end = (point(last_at_or_before(wanted.offset + wanted.size) + 1).bit + 7) / 8;
  if (end < start || end > table_.identity().size) refuse();
  return {start, end - start};
}

Buffer SeekPoints::window_at(uint64_t entry) const {
  if (entry >= table_.size() || table_[entry] > 8 * (table_.size() - entry - 1)) refuse();
  Buffer packed, window;
  for (size_t i = 0; 8 * i < table_[entry]; ++i) packed.push(table_[entry + 1 + i]);
  uLongf size = kWindowBytes;
  if (uncompress(window.grow(size), &size, packed.data(), table_[entry]) != Z_OK) refuse();
  window.resize(size);
  return window;
}

bool SeekPoints::inflate(Span stored, Extent wanted, uint8_t* out) const {
  const auto guarded = table_.files();
  const MappedRead reading(guarded);
  const Point start = point(last_at_or_before(wanted.offset));
  const Buffer window = window_at(start.window);
  Inflater stream(kRaw);
  if (const int used = start.bit % 8; used && stored.size) {
    inflatePrime(&stream, 8 - used, stored.data[0] >> used);
    stored = {stored.data + 1, stored.size - 1};
  }
  if (window.size()) inflateSetDictionary(&stream, window.data(), window.size());

  Buffer passed;
  passed.resize(8 * kWindowBytes);
  size_t trailer = is_gzip_ ? 8 : 4;  // zlib leaves that of a stream which it joined midway.
  for (uint64_t at = start.content; at < wanted.offset + wanted.size;) {
    const int status =
        at < wanted.offset
            ? stream.step(stored, passed.data(), std::min(passed.size(), wanted.offset - at),
                          Z_NO_FLUSH, at)
            : stream.step(stored, out + (at - wanted.offset), wanted.offset + wanted.size - at,
                          Z_NO_FLUSH, at);
    if (status == Z_OK) continue;
    if (status != Z_STREAM_END || stored.size < trailer) return false;
    stored = {stored.data + trailer, stored.size - trailer};
    trailer = 0;
    inflateReset2(&stream, is_gzip_ ? kGzip : kZlib);
  }
  return true;
}

SeekPointsBuilder::SeekPointsBuilder(bool is_gzip, uint64_t spacing)
    : stream_(std::make_unique<Inflater>(is_gzip ? kGzip : kZlib)),
      is_gzip_(is_gzip),
      spacing_(spacing) {}

SeekPointsBuilder::~SeekPointsBuilder() = default;

void SeekPointsBuilder::inflate(Span& stored, size_t most, Buffer& content) {
  content.resize(most);
  const uint64_t first = content_;
  while (content_ - first < most && (stored.size || inside_stream_)) {
    const size_t before = stored.size, made = content_ - first;
    const int status = stream_->step(stored, content.data() + made, most - made, Z_BLOCK, content_);
    stored_ += before - stored.size;
    inside_stream_ = status != Z_STREAM_END;
    if (status == Z_BUF_ERROR && stored.size == 0) break;
    if (status == Z_STREAM_END) {
      inflateReset(stream_.get());
    } else if (status != Z_OK) {
      throw Fault(Cause::corrupt, "the compressed stream is damaged");
    } else if ((stream_->data_type & (kBetweenBlocks | kInLastBlock)) == kBetweenBlocks &&
               content_ >= next_point_) {
      add_point();
    }
  }
  content.resize(content_ - first);
}

void SeekPointsBuilder::add_point() {
  const uint64_t bit = 8 * stored_ - (stream_->data_type & kUnusedBits);
  points_.insert(points_.end(), {content_, bit, windows_.size()});
  next_point_ = content_ + spacing_;

  uint8_t window[kWindowBytes];
  uInt size = 0;
  inflateGetDictionary(stream_.get(), window, &size);
  uLongf packed = compressBound(size);
  const size_t entry = windows_.size();
  windows_.resize(entry + 2 + packed / 8);
  auto* const out = reinterpret_cast<uint8_t*>(&windows_[entry + 1]);
  // What the file's own writer could hardly shrink is not worth a try.
  const int level = stored_ > content_ - content_ / 8 ? Z_NO_COMPRESSION : Z_BEST_SPEED;
  if (compress2(out, &packed, window, size, level) != Z_OK) throw std::bad_alloc();
  windows_[entry] = packed;
  windows_.resize(entry + 1 + (packed + 7) / 8);
}

SeekPoints SeekPointsBuilder::finish(Identity identity) {
  if (inside_stream_ || points_.empty()) {
    throw Fault(Cause::truncated, "the file ends inside its compressed stream");
  }
  Table::Builder builder(8);
  builder.add(points_.size() / kEntriesAPoint);
  builder.add(is_gzip_);
  points_.insert(points_.end(), {content_, 8 * stored_, windows_.size()});
  for (size_t i = 0; i < points_.size(); ++i) {
    builder.add(points_[i] + (i % kEntriesAPoint == 2 ? kFirstPoint + points_.size() : 0));
  }
  for (uint64_t entry : windows_) builder.add(entry);
  return SeekPoints(std::move(builder).finish(kSeekPointsMagic, identity));
}

}  // namespace tfrio

#endif
