#include "example/decoder.h"

#include <stdexcept>

#include "example/varint.h"

namespace tfrio {
namespace {

// Every discovered key has a row split for every record, present or not.
constexpr size_t kMostDiscoveredSplits = size_t{1} << 25;
constexpr size_t kMostDiscoveredKeys = size_t{1} << 18;

// Writers agree on one encoding of a short list, which the decoder confirms by comparing:
//
//   0a entry-size  0a key-size key  12 feature-size  kind list-size  0a values-size values
//
// These are the six bytes between the key and `size` bytes of values.
constexpr size_t kListPrefix = 6;
constexpr uint64_t list_prefix(Kind kind, uint64_t size) {
  const uint64_t list_tag = wire::tag(static_cast<uint32_t>(kind), wire::kBytes);
  return (wire::kValue | 4 << 8 | list_tag << 16 | 2 << 24 | uint64_t{wire::kItem} << 32) +
         size * 0x010001000100;
}

}  // namespace

void Decoder::begin(size_t records, bool single, bool may_view) {
  assembly_ = {single, single && may_view};
  capacity_ = records;
  rows_ = 0;
  grown_plan_ = given_plan_->discovers() ? std::make_shared<Plan>(*given_plan_) : nullptr;
  plan_ = grown_plan_ ? grown_plan_.get() : given_plan_.get();
  slots_.clear();
  fields_.clear();
  fields_.reserve(plan_->fields().size());
  begin_fields();
}

// Starts the fields and slots that the plan has and the decoder has not.
void Decoder::begin_fields() {
  while (fields_.size() < plan_->fields().size()) {
    const Field& field = plan_->fields()[fields_.size()];
    fields_.emplace_back().begin(field, rows_, capacity_);
  }
  while (slots_.size() < plan_->slots().size()) {
    const auto& numbers = plan_->slots()[slots_.size()].fields;
    const Field& field = plan_->fields()[numbers[0]];
    Slot& slot = slots_.emplace_back();
    const bool floats = field.dtype == DType::float32 && field.count > 0 && field.count < 32;
    const bool one_int = field.dtype == DType::int64 && field.count == 1;
    if (numbers.size() > 1 || field.in_lists || !(one_int || (floats && !assembly_.may_view)))
      continue;
    Buffer& values = fields_[numbers[0]].values;
    slot.direct = values.data();
    slot.direct_size = field.count * info(field.dtype).size;
    slot.direct_kind = info(field.dtype).kind;
  }
}

void Decoder::add(Span record) {
  if (rows_ == capacity_) throw std::logic_error("more records than announced");
  try {
    entries_ = written_directly_ = 0;
    read_sections(record);
    if (written_directly_ != slots_.size()) collect_the_rest();
  } catch (const wire::Malformed& error) {
    throw Fault(Cause::parse, not_an_example(error)).at(Fault::kUnknown, rows_);
  } catch (Fault& fault) {
    throw fault.at(Fault::kUnknown, rows_);
  }
  ++rows_;
}

void Decoder::read_sections(Span record) {
  for (wire::Reader sections(record); !sections.done();) {
    const wire::Field section = sections.next();
    if (section.tag == wire::kContext) {
      read_map(section.bytes, false);
    } else if (section.tag == wire::kFeatureLists && plan_->reads_lists()) {
      read_map(section.bytes, true);
    }
  }
  if (entries_ == 0) refuse_foreign_message(record);
}

// The hot loop. Short numeric lists in the usual encoding go straight to their arrays; all other
// entries are only noted, since a later one with the same key would replace them.
void Decoder::read_map(Span map, bool in_lists) {
  const uint8_t* at = map.data;
  const uint8_t* const end = map.end();
  const size_t row = rows_, mark = row + 1;
  const KeyMap& keys = plan_->keys(in_lists);
  while (at < end) {
    Slot* const slots = slots_.data();
    size_t entries = 0, written = 0;
    while (end - at >= 12) {  // enough to read eight bytes of any key
      const uint32_t start = load<uint32_t>(at);
      const size_t entry_size = start >> 8 & 0xff, key_size = start >> 24;
      const uint8_t *const after_key = at + 4 + key_size, *const next = at + 2 + entry_size;
      if ((start & 0x00ff80ff) != (wire::kItem | wire::kKey << 16) || next > end ||
          key_size + 4 > entry_size) {
        break;
      }
      const size_t feature_size = entry_size - key_size - 4;
      if (load<uint16_t>(after_key) != (wire::kValue | feature_size << 8)) break;
      const uint32_t number = keys.find_padded({at + 4, key_size});
      if (number == KeyMap::kAbsent && grown_plan_) break;
      const Span entry{at + 2, entry_size};
      at = next;
      ++entries;
      if (number == KeyMap::kAbsent) continue;

      Slot& slot = slots[number];
      written -= slot.written == mark;
      const size_t size = feature_size - 4;
      // Loads that end at a known place and reach backwards stay inside the entry.
      if (slot.direct && feature_size > 4 &&
          load<uint64_t>(after_key + kListPrefix - 8) >> 16 ==
              list_prefix(slot.direct_kind, size)) {
        uint8_t* const out = slot.direct + row * slot.direct_size;
        if (slot.direct_kind == Kind::floats) {
          if (TFRIO_LIKELY(size == slot.direct_size)) {
            const uint8_t* const values = after_key + kListPrefix;
            store(out, load<uint32_t>(values));
            for (size_t i = 4; i < size; i += 4) store(out + i, load<uint32_t>(values + i));
            slot.written = mark;
            ++written;
            continue;
          }
        } else if (TFRIO_LIKELY(size <= 8)) {
          const size_t unused = 64 - 8 * size;
          const uint64_t word = load<uint64_t>(next - 8) >> unused;
          if (TFRIO_LIKELY((word & varint::kContinuationBits) ==
                           varint::kContinuationBits >> 8 >> unused)) {
            store(out, varint::squeeze(word));
            slot.written = mark;
            ++written;
            continue;
          }
        }
      }
      slot.written = 0;
      slot.seen = mark;
      slot.entry = entry;
    }
    entries_ += entries;
    written_directly_ += written;
    if (at == end) return;
    wire::Reader rest({at, static_cast<size_t>(end - at)});
    if (const wire::Field entry = rest.next(); entry.tag == wire::kItem)
      note_entry(entry.bytes, in_lists);
    at = rest.rest().data;
  }
}

void Decoder::note_entry(Span entry, bool in_lists) {
  const std::optional<Span> key = entry_key(entry);
  if (!key) return;
  ++entries_;
  uint32_t number = plan_->keys(in_lists).find(*key);
  if (number == KeyMap::kAbsent && grown_plan_) number = discover(*key, in_lists);
  if (number == KeyMap::kAbsent) return;
  Slot& slot = slots_[number];
  written_directly_ -= slot.written == rows_ + 1;
  slot.written = 0;
  slot.seen = rows_ + 1;
  slot.entry = entry;
}

uint32_t Decoder::discover(Span key, bool in_lists) {
  if (!wire::is_utf8(key)) wire::malformed("a key is not UTF-8");
  if (slots_.size() >= std::min(kMostDiscoveredKeys, kMostDiscoveredSplits / capacity_)) {
    throw Fault(Cause::limit,
                "the batch has over " + std::to_string(slots_.size()) +
                    " different keys; name the ones that you need, or take smaller batches");
  }
  Feature feature;
  Field& field = feature.fields.emplace_back();
  field.key = key.text();
  field.in_lists = in_lists;
  if (plan_->keys(!in_lists).find(key) != KeyMap::kAbsent) {
    throw Fault(Cause::parse,
                "a context feature and a feature list have this one key; read them with "
                "parse_sequence_example, or name one in a spec",
                field.key);
  }
  grown_plan_->add(std::move(feature));
  begin_fields();
  return slots_.size() - 1;
}

void Decoder::collect_the_rest() {
  const size_t mark = rows_ + 1;
  for (size_t number = 0; number < slots_.size(); ++number) {
    const Slot& slot = slots_[number];
    if (slot.written == mark) continue;
    const auto entry = slot.seen == mark ? std::optional(slot.entry) : std::nullopt;
    for (size_t field : plan_->slots()[number].fields) try {
        fields_[field].add(plan_->fields()[field], rows_, entry, assembly_.may_view, list_,
                           scratch_);
      } catch (const wire::Malformed& error) {
        throw Fault(Cause::parse, not_an_example(error), plan_->fields()[field].key);
      }
  }
}

Batch Decoder::finish() {
  Batch batch{grown_plan_ ? grown_plan_ : given_plan_, {}};
  batch.columns.reserve(plan_->features().size());
  Collected* fields = fields_.data();
  for (const Feature& feature : plan_->features()) {
    batch.columns.push_back(assemble(feature, fields, rows_, assembly_));
    fields += feature.fields.size();
  }
  return batch;
}

}  // namespace tfrio
