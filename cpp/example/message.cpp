#include "example/message.h"

#include <algorithm>
#include <map>

#include "base/fault.h"
#include "example/usual.h"

namespace tfrio {

void StoredList::merge(Span feature) {
  for (wire::Reader lists(feature); !lists.done();) {
    const wire::Field list = lists.next();
    if ((list.tag & 7) != wire::kBytes || list.tag >> 3 > 3) continue;
    switch_to(static_cast<Kind>(list.tag >> 3));
    const uint32_t unpacked = kind_ == Kind::floats ? wire::tag(1, wire::kFixed32)
                              : kind_ == Kind::ints ? wire::tag(1, wire::kVarint)
                                                    : wire::kItem;
    for (wire::Reader values(list.bytes); !values.done();) {
      const wire::Field chunk = values.next();
      if (chunk.tag != wire::kItem && chunk.tag != unpacked) continue;
      if (kind_ == Kind::floats && chunk.bytes.size % 4)
        wire::malformed("a packed float is cut short");
      chunks_.push(chunk.bytes);
    }
  }
}

void StoredList::switch_to(Kind kind) {
  if (kind == kind_) return;
  if (kind_ == Kind::ints) {  // The list is dropped, but a bad one still makes the message invalid.
    Buffer dropped;
    const size_t values = count();
    decode_ints(dropped.grow<int64_t>(values), values);
  }
  clear();
  kind_ = kind;
}

void StoredList::read_entry(Span entry) {
  clear();
  if (const auto [kind, values] = usual::list_of(entry); kind != Kind::none) {
    kind_ = kind;
    return chunks_.push(values);
  }
  for (wire::Reader fields(entry); !fields.done();) {
    if (const wire::Field field = fields.next(); field.tag == wire::kValue) merge(field.bytes);
  }
}

size_t StoredList::count() const {
  if (kind_ == Kind::bytes) return end() - begin();
  size_t total = 0;
  for (const Span& chunk : *this) {
    total += kind_ == Kind::floats ? chunk.size / 4 : varint::kernel.count(chunk);
  }
  return total;
}

void StoredList::decode_ints(int64_t* out, size_t count) const {
  for (const Span& chunk : *this) {
    const size_t here = &chunk + 1 == end() ? count : varint::kernel.count(chunk);
    if (here > count || !varint::kernel.decode(chunk, out, here)) {
      wire::malformed("a packed varint is cut short, or is longer than ten bytes");
    }
    out += here;
    count -= here;
  }
}

std::optional<Span> entry_key(Span entry) {
  Span key{entry.data, 0};
  bool known = true;
  for (wire::Reader fields(entry); !fields.done();) {
    const wire::Field field = fields.next();
    if (field.tag == wire::kKey) key = field.bytes;
    known &= field.tag == wire::kKey || field.tag == wire::kValue;
  }
  return known ? std::optional(key) : std::nullopt;
}

void refuse_foreign_message(Span record) {
  bool foreign = false, has_feature = false;
  for_each_entry(record, [&](bool, Span, Span) { has_feature = true; });
  for (wire::Reader sections(record); !sections.done();) {
    const wire::Field section = sections.next();
    const bool known = section.tag == wire::kContext || section.tag == wire::kFeatureLists;
    foreign |= !known || section.bytes.size > 0;
  }
  if (foreign && !has_feature) wire::malformed("it has fields of another message, and no feature");
}

std::string not_an_example(const wire::Malformed& error) {
  return std::string("the record is not a valid Example: ") + error.why +
         ". If the file holds another kind of message, read it with RecordReader";
}

std::vector<Description> describe(Span record) try {
  std::map<std::pair<bool, std::string_view>, Span> entries;
  for_each_entry(record, [&](bool in_lists, Span key, Span entry) {
    if (!wire::is_utf8(key)) wire::malformed("a key is not UTF-8");
    entries[{in_lists, key.text()}] = entry;
  });
  if (entries.empty()) refuse_foreign_message(record);
  std::vector<Description> all;
  StoredList list;
  for (const auto& [name, entry] : entries) {
    Description found{std::string(name.second), name.first, Kind::none, {}};
    const auto note = [&] {
      if (found.kind == Kind::none) found.kind = list.kind();
      found.counts.push_back(list.count());
    };
    if (found.in_lists) {
      for_each_step(entry, [&](Span step) {
        list.clear();
        list.merge(step);
        note();
      });
    } else {
      list.read_entry(entry);
      note();
    }
    all.push_back(std::move(found));
  }
  return all;
} catch (const wire::Malformed& error) {
  throw Fault(Cause::parse, not_an_example(error));
}

}  // namespace tfrio
