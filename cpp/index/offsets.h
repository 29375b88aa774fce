// Where each record of a file starts. The table has one more entry: where the last one ends.
#pragma once

#include <functional>

#include "index/table.h"
#include "record/records.h"

namespace tfrio {

constexpr std::string_view kOffsetsMagic = "TFRIOIDX";

class Offsets {
 public:
  explicit Offsets(Table table);

  // Reads only the headers. `poll` is called now and then, and may throw to stop the scan.
  static Offsets scan(const std::shared_ptr<const LocalFile>& file, uint64_t max_record_bytes,
                      const std::function<void()>& poll);
  // From the start of every record and the end of the last.
  static Offsets from_bounds(const uint64_t* bounds, size_t count, Identity identity);
  // The "offset size" lines of DALI and the tfrecord package. They carry no identity.
  static Offsets from_text(Span text);
  Buffer to_text() const;
  Buffer bounds() const;

  const Table& table() const { return table_; }
  size_t records() const { return table_.size() - 1; }
  // The whole frame of a record below `records()`.
  Extent frame(size_t record) const {
    const uint64_t start = table_[record], end = table_[record + 1];
    if (end < start || end - start < kFrameOverhead) throw_disordered();
    return {start, end - start};
  }

 private:
  [[noreturn]] static void throw_disordered();

  Table table_;
};

}  // namespace tfrio
