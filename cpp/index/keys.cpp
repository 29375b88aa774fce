#include "index/keys.h"

#include <algorithm>

#include "base/fault.h"
#include "crc32c/crc32c.h"

namespace tfrio {

void KeysBuilder::add(Span value, uint64_t record) {
  if (record >> 32) throw Fault(Cause::limit, "a key table covers at most 2**32 records a file");
  entries_.push_back(uint64_t{crc32c::of(value)} << 32 | record);
}

Table KeysBuilder::finish(Identity identity, std::string_view key) {
  std::sort(entries_.begin(), entries_.end());
  entries_.erase(std::unique(entries_.begin(), entries_.end()), entries_.end());
  Table::Builder builder(8);
  for (uint64_t entry : entries_) builder.add(entry);
  return std::move(builder).finish(kKeysMagic, identity, crc32c::of(span_of(key)));
}

void find_candidates(const Table& keys, Span value, uint64_t first, std::vector<int64_t>& out) {
  const auto guarded = keys.files();
  const MappedRead reading(guarded);
  const uint64_t wanted = crc32c::of(value);
  size_t low = 0;
  for (size_t high = keys.size(); low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (keys[middle] >> 32 < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  for (; low < keys.size() && keys[low] >> 32 == wanted; ++low) {
    out.push_back(first + (keys[low] & UINT32_MAX));
  }
  if (keys.mapped()) keys.mapped()->check_unchanged();
}

}  // namespace tfrio
