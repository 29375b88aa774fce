#include "batch/gather.h"

#include <algorithm>
#include <stdexcept>

namespace tfrio {
namespace {

Fault past_the_end() { return {Cause::stale, "the index lists a record past the end of the file"}; }

// Reads the frames of unmapped files into one buffer, with one file open at a time.
void read_by_position(const Selection& selection, std::vector<std::pair<size_t, size_t>>& wanted,
                      Records& out) {
  size_t total = 0;
  for (const auto& [shard, row] : wanted) total += out.begin()[row].payload.size + kFrameOverhead;
  Buffer frames;
  uint8_t* to = frames.grow(total);
  std::sort(wanted.begin(), wanted.end());
  for (auto next = wanted.begin(); next != wanted.end();) {
    const size_t shard = next->first;
    try {
      const Descriptor file = selection.shards[shard].file->reopen();
      for (; next != wanted.end() && next->first == shard; ++next) {
        Record& record = out.begin()[next->second];
        file.read({record.offset, record.payload.size + kFrameOverhead}, to);
        record.payload.data = to + kHeaderBytes;
        to += record.payload.size + kFrameOverhead;
      }
    } catch (Fault& fault) {
      throw fault.at(selection.shards[shard].number);
    }
  }
  out.owners.push_back(Block::of(std::move(frames)).owner);
}

}  // namespace

Records Selection::gather(const ReadOptions& options) const {
  Records out;
  out.headers_checked = false;
  std::vector<OpenFile> tables;
  for (const Shard& shard : shards) {
    const auto number = static_cast<int64_t>(shard.number);
    if (!shard.offsets) throw std::logic_error("a selected shard was never attached");
    if (shard.file) out.files.push_back({shard.file, number});
    if (const auto& mapped = shard.offsets->table().mapped())
      tables.push_back({mapped, number, false});
  }
  const MappedRead reading(tables);
  for (const Pick& pick : picks) shards[pick.shard].offsets->table().prefetch(pick.record);

  out.items.reserve(picks.size() * sizeof(Record));
  std::vector<std::pair<size_t, size_t>> unmapped;
  for (size_t position = 0; position < picks.size(); ++position) {
    const Pick pick = picks[position];
    const Shard& shard = shards[pick.shard];
    Extent frame;
    try {
      frame = shard.offsets->frame(pick.record);
    } catch (Fault& fault) {
      throw fault.at(shard.number, pick.record);
    }
    Record record{{nullptr, frame.size - kFrameOverhead}, frame.offset, pick.record, shard.number};
    if (record.payload.size > options.max_record_bytes) {
      Fault fault = too_long(record.payload.size, options.max_record_bytes);
      fault.bytes_lost = frame.size;
      if (out.report(record.locate(fault), options.on_error)) continue;
      break;
    }
    const Block* const block = shard.file ? nullptr : &fetched.at(position);
    if (block ? block->bytes.size != frame.size : frame.offset + frame.size > shard.file->size()) {
      Fault fault = past_the_end();
      throw record.locate(fault);
    }
    if (block) {
      record.payload.data = block->bytes.data + kHeaderBytes;
      out.owners.push_back(block->owner);
    } else if (const uint8_t* mapping = shard.file->mapping()) {
      record.payload.data = mapping + frame.offset + kHeaderBytes;
    } else {
      unmapped.emplace_back(pick.shard, out.size());
    }
    out.items.push(record);
  }
  if (!unmapped.empty()) read_by_position(*this, unmapped, out);
  return out;
}

Catalog::Catalog(const std::vector<uint64_t>& record_counts)
    : starts_{0}, place_in_selection_(record_counts.size()) {
  for (uint64_t count : record_counts) {
    shards_.push_back({nullptr, nullptr, shards_.size()});
    starts_.push_back(starts_.back() + count);
  }
}

void Catalog::attach(size_t shard, std::shared_ptr<const Offsets> offsets,
                     std::shared_ptr<const LocalFile> file) {
  if (!offsets || offsets->records() != starts_.at(shard + 1) - starts_[shard]) {
    throw std::invalid_argument("these offsets are not the shard's");
  }
  shards_[shard] = {std::move(offsets), std::move(file), shard};
}

Selection Catalog::select(const int64_t* numbers, size_t count) {
  Selection selection;
  selection.picks.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t number = numbers[i] + (numbers[i] < 0 ? size() : 0);
    if (number >= size()) {
      throw std::out_of_range("record " + std::to_string(numbers[i]) +
                              " is out of range: there are " + std::to_string(size()));
    }
    // A search without branches: shuffled numbers would mispredict every one.
    size_t shard = 0;
    for (size_t span = shards_.size(); span > 1; span -= span / 2) {
      shard += starts_[shard + span / 2] <= number ? span / 2 : 0;
    }
    size_t& place = place_in_selection_[shard];  // may be left from an earlier selection
    if (place >= selection.shards.size() || selection.shards[place].number != shard) {
      place = selection.shards.size();
      selection.shards.push_back(shards_[shard]);
    }
    selection.picks[i] = {number - starts_[shard], place};
  }
  return selection;
}

}  // namespace tfrio
