#include "batch/ranges.h"

#include <algorithm>
#include <stdexcept>

#include "example/varint.h"

namespace tfrio {
namespace {

constexpr size_t kListsAhead = 16;
constexpr size_t kPrefetchBytes = 1024;

// A field whose length is written when this ends. Protobuf allows a length with spare bytes.
class OpenField {
 public:
  static constexpr size_t kLengthBytes = 5;

  OpenField(Buffer& out, uint8_t tag) : out_(out) {
    *out.grow(1 + kLengthBytes) = tag;
    start_ = out.size();
  }
  ~OpenField() {
    uint8_t* const length = out_.data() + start_ - kLengthBytes;
    for (size_t i = 0; i < kLengthBytes; ++i) {
      length[i] = ((out_.size() - start_) >> 7 * i & 0x7f) | (i + 1 < kLengthBytes ? 0x80 : 0);
    }
  }

 private:
  Buffer& out_;
  size_t start_;
};

Kind kind_of(ListForm form) {
  switch (form) {
    case ListForm::values:
    case ListForm::one_value:
      return Kind::bytes;
    case ListForm::floats:
    case ListForm::unpacked_floats:
      return Kind::floats;
    case ListForm::ints:
    case ListForm::unpacked_ints:
      return Kind::ints;
    default:
      return Kind::none;
  }
}

// How many bytes the first `count` values of `packed` take; at most all of it.
size_t size_of_values(Span packed, Kind kind, uint64_t count) {
  if (kind != Kind::ints) return std::min(packed.size, count * (kind == Kind::floats ? 4 : 1));
  size_t at = 0;
  for (; count > 8 && at + 8 <= packed.size; at += 8) {
    const uint64_t ends = ~load<uint64_t>(packed.data + at) & varint::kContinuationBits;
    count -= (ends >> 7) * 0x0101010101010101 >> 56;
  }
  for (; count > 0 && at < packed.size; ++at) count -= packed.data[at] < 0x80;
  return at;
}

Span without_tags(Span unpacked, Kind kind, Buffer& packed) {
  packed.resize(0);
  for (size_t at = 0; at < unpacked.size; ++at) {
    const Span rest{unpacked.data + at, unpacked.size - at};
    const size_t size = size_of_values(rest, kind, 1);
    packed.append({rest.data, size});
    at += size;
  }
  return packed.span();
}

std::vector<OpenFile> mapped_among(const Selection& selection, const ListsByShard& tables) {
  std::vector<OpenFile> files;
  for (size_t shard = 0; shard < tables.size(); ++shard) {
    if (const auto& mapped = tables[shard]->table().mapped()) {
      files.push_back({mapped, static_cast<int64_t>(selection.shards[shard].number), false});
    }
  }
  return files;
}

}  // namespace

// A range, in what the table counts.
struct RangeReader::Cut {
  const Lists* lists;
  Lists::List pieces;  // those that it touches
  uint64_t before;     // what the list has before the first of them
  uint64_t start, stop;
  Extent extent;  // of those pieces, in the payload
};

std::optional<RangeReader> RangeReader::of(std::shared_ptr<const Plan> plan) {
  if (plan->fields().size() != 1) return std::nullopt;
  const Feature& feature = plan->features()[0];
  const Field& field = feature.fields[0];
  if (field.in_lists) return RangeReader(plan, 1);
  if (field.count != kAnyCount) {
    if (feature.form != Form::raw || feature.shape->empty() || feature.shape->front() != -1) {
      return std::nullopt;
    }
    return RangeReader(plan, byte_count(element_count(*feature.shape), feature.item_size));
  }
  uint64_t unit = feature.form == Form::sequence ? element_count(*feature.shape) : 1;
  for (const Partition& uniform : feature.partitions) unit = byte_count(unit, uniform.length);
  return RangeReader(plan, unit);
}

std::optional<RangeReader> RangeReader::of_whole_lists(std::shared_ptr<const Plan> plan) {
  return plan->fields().size() == 1 ? std::optional(RangeReader(plan, 0)) : std::nullopt;
}

uint64_t RangeReader::length(const Lists& lists, Lists::List list) const {
  const auto refuse = [&](const std::string& why) { throw Fault(Cause::parse, why, key()); };
  const char* const missing =
      field().in_lists ? "the feature list is missing" : "the feature is missing";
  if (list.form == ListForm::absent) {
    if (field().required) refuse(missing);
    return 0;
  }
  if (field().in_lists != (list.form == ListForm::steps)) {
    refuse(field().in_lists ? missing : "the record has a feature list of this key");
  }
  const Kind kind = kind_of(list.form), wanted = info(field().dtype).kind;
  if (kind != Kind::none && wanted != Kind::none && kind != wanted) {
    refuse(std::string("found ") + list_name(kind) + " where " + list_name(wanted) +
           " was expected");
  }
  const uint64_t count =
      list.form == ListForm::one_value && !counts_bytes() ? 1 : lists.count(list);
  if (counts_bytes() && list.form != ListForm::one_value) {
    refuse("found " + std::to_string(count) + " values where a raw array is one");
  }
  if (unit_ <= 1) return count;
  if (count % unit_) {
    refuse("found " + std::to_string(count) + (counts_bytes() ? " bytes" : " values") +
           " where the spec's shape takes a multiple of " + std::to_string(unit_));
  }
  return count / unit_;
}

void RangeReader::lengths(const Lists& lists, const int64_t* records, size_t count,
                          int64_t* out) const {
  const auto guarded = lists.table().files();
  const MappedRead reading(guarded);
  for (size_t i = 0; i < count; ++i) try {
      const Lists::List list = lists.list(records[i]);
      out[i] = list.form == ListForm::damaged ? -1 : length(lists, list);
    } catch (Fault& fault) {
      throw fault.at(Fault::kUnknown, records[i]);
    }
  if (lists.table().mapped()) lists.table().mapped()->check_unchanged();
}

RangeReader::Cut RangeReader::in_stored_units(const Lists& lists, Lists::List list,
                                              Range range) const {
  if (unit_ == 0) return {&lists, {list.form, 0, 0}, 0, 0, lists.count(list), {0, 0}};
  const auto items = static_cast<int64_t>(length(lists, list));
  if (range.start < 0 || range.start > range.stop || range.stop > items) {
    throw std::out_of_range("a range reaches outside its row");
  }
  Cut cut{&lists, {list.form, 0, 0}, 0, range.start * unit_, range.stop * unit_, {0, 0}};
  if (list.form == ListForm::one_value && !counts_bytes()) {
    if (cut.start == cut.stop) cut.pieces.form = ListForm::values;
    cut.start *= lists.count(list);
    cut.stop *= lists.count(list);
  }
  return cut;
}

RangeReader::Cut RangeReader::cut(const Lists& lists, Lists::List list, Range range) const {
  if (list.form == ListForm::damaged) {
    throw Fault(Cause::corrupt, "the record is damaged, and was skipped", key());
  }
  Cut cut = in_stored_units(lists, list, range);
  if (cut.start == cut.stop) return cut;
  const uint64_t first = lists.piece_with(list, cut.start);
  const uint64_t last = lists.piece_with(list, cut.stop - 1);
  const Extent from = lists.piece(first).extent, to = lists.piece(last).extent;
  if (to.offset < from.offset) refuse_list_table();
  cut.pieces = {list.form, first, last + 1};
  cut.before = first == list.first ? 0 : lists.piece(first - 1).end;
  cut.extent = {from.offset, to.offset + to.size - from.offset};
  return cut;
}

// The first loop only starts loads, so that those of a shuffled batch wait for memory together.
std::vector<RangeReader::Cut> RangeReader::cut_all(Selection& selection, const ListsByShard& tables,
                                                   const Range* ranges) const {
  const auto guarded = mapped_among(selection, tables);
  const MappedRead reading(guarded);
  const auto& picks = selection.picks;
  std::vector<Cut> cuts(picks.size());
  selection.parts.resize(picks.size());
  size_t i = 0;
  try {
    for (; i < picks.size(); ++i) {
      const Selection::Pick coming = picks[std::min(i + kListsAhead, picks.size() - 1)];
      tables[coming.shard]->prefetch_list(coming.record);
      const Lists& lists = *tables[picks[i].shard];
      cuts[i].pieces = lists.list(picks[i].record);
      lists.prefetch_piece(cuts[i].pieces.first);
    }
    for (i = 0; i < picks.size(); ++i) {
      cuts[i] = cut(*tables[picks[i].shard], cuts[i].pieces, ranges[i]);
      selection.parts[i] = cuts[i].extent;
    }
  } catch (Fault& fault) {
    const Shard& shard = selection.shards[picks[i].shard];
    const auto index = shard.offsets->table().files();
    const MappedRead reading_index(index);
    throw fault.at(shard.number, picks[i].record, shard.offsets->frame(picks[i].record).offset);
  }
  return cuts;
}

void RangeReader::narrow(Selection& selection, const ListsByShard& tables,
                         const Range* ranges) const {
  cut_all(selection, tables, ranges);
}

// `stored` is the cut's extent of the real record.
void RangeReader::write_record(const Cut& cut, Span stored, bool verify, Buffer& out) const {
  const ListForm form = cut.pieces.form;
  if (form == ListForm::absent) return;
  const OpenField map(out, form == ListForm::steps ? wire::kFeatureLists : wire::kContext);
  const OpenField entry(out, wire::kItem);
  {
    const OpenField name(out, wire::kKey);
    out.append(span_of(key()));
  }
  const OpenField value(out, wire::kValue);
  const Kind kind = kind_of(form);
  std::optional<OpenField> list, joined;
  if (kind != Kind::none) list.emplace(out, wire::tag(static_cast<uint32_t>(kind), wire::kBytes));
  if (form >= ListForm::one_value) joined.emplace(out, wire::kItem);

  Buffer scratch;
  uint64_t before = cut.before;
  for (uint64_t number = cut.pieces.first; number < cut.pieces.last; ++number) {
    const Lists::Piece piece = cut.lists->piece(number);
    const uint64_t at = piece.extent.offset - cut.extent.offset;
    if (at > stored.size || piece.extent.size > stored.size - at) refuse_list_table();
    Span bytes{stored.data + at, piece.extent.size};
    if (verify && crc32c::of(bytes) != piece.checksum) {
      throw Fault(Cause::corrupt,
                  "a piece of the list does not match its checksum in the list table", key());
    }
    if (!joined) {
      const OpenField item(out, wire::kItem);
      out.append(bytes);
      continue;
    }
    if (form >= ListForm::unpacked_floats) bytes = without_tags(bytes, kind, scratch);
    const uint64_t first = std::max(before, cut.start);
    const size_t skipped = size_of_values(bytes, kind, first - before);
    bytes = {bytes.data + skipped, bytes.size - skipped};
    if (cut.stop < piece.end) bytes.size = size_of_values(bytes, kind, cut.stop - first);
    out.append(bytes);
    before = piece.end;
  }
}

void RangeReader::read(Job& job, Selection& selection, const ListsByShard& tables,
                       const Range* ranges, ReadOptions options) const {
  options.on_error = OnError::raise;
  const std::vector<Cut> cuts = cut_all(selection, tables, ranges);
  Records stored = selection.gather(options);
  if (stored.error) throw *stored.error;
  for (OpenFile& table : mapped_among(selection, tables)) stored.files.push_back(std::move(table));

  Buffer written;
  size_t expected = 0;
  for (const Cut& cut : cuts) expected += cut.extent.size + key().size() + 64;
  written.reserve(expected);
  const MappedRead reading(stored.files);
  for (size_t i = 0; i < cuts.size(); ++i) {
    const Span coming = stored.begin()[std::min(i + 2, cuts.size() - 1)].payload;
    for (size_t at = 0; at < std::min(coming.size, kPrefetchBytes); at += 64) {
      prefetch(coming.data, at);
    }
    Record& record = stored.begin()[i];
    record.offset -= cuts[i].extent.offset;
    const size_t start = written.size();
    try {
      write_record(cuts[i], record.payload, options.verify, written);
    } catch (Fault& fault) {
      check_unchanged(stored.files);
      throw record.locate(fault);
    }
    record.payload.size = written.size() - start;
  }
  check_unchanged(stored.files);

  const Block block = Block::of(std::move(written));
  const uint8_t* next = block.bytes.data;
  for (Record& record : stored)
    record.payload.data = std::exchange(next, next + record.payload.size);
  job.records.items = std::move(stored.items);
  job.records.owners.push_back(block.owner);
  options.verify = false;
  run(job, plan_, options);
  if (!job.records.error) return;
  job.records.error->evidence.clear();  // Advice would describe a record that is not the user's.
  throw *job.records.error;
}

}  // namespace tfrio
