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

// Appends `first` plus the number of each record that may hold `value`, in ascending order.
void find_candidates(const Table& keys, Span value, uint64_t first, std::vector<int64_t>& out);

}  // namespace tfrio
