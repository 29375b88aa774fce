// Finds records by the value of a feature. Each entry of the table is
// (CRC-32C of a value) << 32 | (its record's number), and the entries are sorted.
// Two values can share a checksum, so the caller checks what it finds.
#pragma once

#include "index/table.h"

namespace tfrio {

constexpr std::string_view kKeysMagic = "TFRIOKEY";

class KeysBuilder {
 public:
  void add(Span value, uint64_t record);
  Table finish(Identity identity, std::string_view key);

 private:
  std::vector<uint64_t> entries_;
};

// The key tables of a reader's files.
class KeySearch {
 public:
  // The next file's table, and the number of its first record.
  void add(std::shared_ptr<const Table> keys, uint64_t first);
  // The records that may hold `value`, in ascending order.
  std::vector<int64_t> candidates(Span value) const;

 private:
  std::vector<std::pair<std::shared_ptr<const Table>, uint64_t>> tables_;
  std::vector<OpenFile> mapped_;
};

}  // namespace tfrio
