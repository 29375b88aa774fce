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

namespace {

void find_in(const Table& keys, uint64_t wanted, uint64_t first, std::vector<int64_t>& out) {
  const auto comes_before = [&](size_t position) { return keys[position] >> 32 < wanted; };
  // Checksums are spread evenly, so the search starts near its end, and widens from there.
  size_t low = static_cast<unsigned __int128>(wanted) * keys.size() >> 32, high = low;
  for (size_t step = 64; low > 0 && !comes_before(low - 1); step *= 4) {
    high = low - 1;
    low -= std::min(step, low);
  }
  for (size_t step = 64; high < keys.size() && comes_before(high); step *= 4) {
    low = high + 1;
    high += std::min(step, keys.size() - high);
  }
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (comes_before(middle)) {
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

}  // namespace

void KeySearch::add(std::shared_ptr<const Table> keys, uint64_t first) {
  if (keys->mapped()) mapped_.push_back({keys->mapped(), static_cast<int64_t>(tables_.size())});
  tables_.emplace_back(std::move(keys), first);
}

std::vector<int64_t> KeySearch::candidates(Span value) const {
  const MappedRead reading(mapped_);
  const uint32_t wanted = crc32c::of(value);
  std::vector<int64_t> found;
  for (size_t file = 0; file < tables_.size(); ++file) try {
      find_in(*tables_[file].first, wanted, tables_[file].second, found);
    } catch (Fault& fault) {
      throw fault.at(file);
    }
  return found;
}

}  // namespace tfrio
