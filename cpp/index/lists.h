// Where the pieces of one key's list lie in each record of a file, so that a part of a long list
// can be read and verified alone. The entries of the table (docs/formats.md) are:
//
//   the number of records, R
//   R + 1 times   (the number of its first piece) << 8 | its ListForm; the last only ends the
//   pieces for a piece   size << 32 | offset in the payload, and then CRC-32C << 32 | `Piece::end`
#pragma once

#include "example/message.h"
#include "index/table.h"

namespace tfrio {

constexpr std::string_view kListsMagic = "TFRIOLST";

// What a record has under the key. The numbers are stored.
enum class ListForm : uint8_t {
  absent = 0,
  damaged = 1,    // The record was skipped. No saved table has this.
  no_kind = 2,    // a Feature that holds no list
  steps = 3,      // A piece is the Feature of one step.
  values = 4,     // A piece is one value of a bytes list.
  one_value = 5,  // A piece is a block of the only value of a bytes list, and counts bytes.
  floats = 6,     // A piece is a block of packed values.
  ints = 7,
  unpacked_floats = 8,  // A piece is a block of values, with a one-byte tag between each two.
  unpacked_ints = 9,
};

class Lists {
 public:
  struct List {
    ListForm form;
    uint64_t first, last;  // its pieces, without `last`
  };
  struct Piece {
    Extent extent;  // in the payload
    uint32_t end;   // how many values, steps or bytes the list has up to the end of this piece
    uint32_t checksum;
  };

  // All of these throw Cause::stale where the table makes no sense.
  explicit Lists(Table table);

  const Table& table() const { return table_; }
  size_t records() const { return records_; }

  // Call these under a `MappedRead` of the table.
  List list(size_t record) const;
  // `number` is one of a list's.
  Piece piece(uint64_t number) const {
    const uint64_t place = table_[entry_of(number)], check = table_[entry_of(number) + 1];
    return {{place & UINT32_MAX, place >> 32}, uint32_t(check), uint32_t(check >> 32)};
  }
  uint64_t count(List list) const { return list.first == list.last ? 0 : piece(list.last - 1).end; }
  // The piece that has the value at `position`, which is below `count(list)`.
  uint64_t piece_with(List list, uint64_t position) const;

  void prefetch_list(size_t record) const { table_.prefetch_pair(1 + record); }
  void prefetch_piece(uint64_t number) const { table_.prefetch_pair(entry_of(number)); }

 private:
  size_t entry_of(uint64_t piece) const { return 2 + records_ + 2 * piece; }

  Table table_;
  size_t records_;
  size_t pieces_;
};

[[noreturn]] void refuse_list_table();

class ListsBuilder {
 public:
  explicit ListsBuilder(std::string key) : key_(std::move(key)) {}

  // Records come in order. Those that are left out count as damaged. Throws wire::Malformed.
  void add(Span payload, uint64_t record);
  Lists finish(uint64_t records, Identity identity);

 private:
  void skip_to(uint64_t record);
  ListForm add_pieces();
  ListForm add_stored_list();
  void add_blocks(Span bytes, Kind kind);
  void add_piece(Span bytes, uint64_t count);

  const std::string key_;
  Buffer lists_, pieces_;  // of entries
  Span payload_{};
  uint64_t counted_ = 0;  // in this record
  StoredList stored_;
};

}  // namespace tfrio
