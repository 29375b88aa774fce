#include "example/wire.h"

namespace tfrio::wire {
namespace {

constexpr int kDeepestGroup = 100;

}  // namespace

void malformed(const char* why) { throw Malformed{why}; }

Field Reader::next_of_any_type(int depth) {
  const uint8_t* const start = at_;
  const uint64_t whole_tag = varint();
  if (whole_tag < 8 || whole_tag > UINT32_MAX || at_ - start > 5)
    malformed("a tag is out of range");
  Field field{static_cast<uint32_t>(whole_tag), {at_, 0}, 0};
  switch (whole_tag & 7) {
    case kVarint:
      field.number = varint();
      field.bytes.size = at_ - field.bytes.data;
      return field;
    case kFixed64:
      field.bytes = take(8);
      return field;
    case kBytes:
      field.bytes = take(varint());
      return field;
    case kFixed32:
      field.bytes = take(4);
      return field;
    case kGroup:
      if (depth == kDeepestGroup) malformed("groups are nested too deeply");
      for (;;) {
        const uint32_t inner = next_of_any_type(depth + 1).tag;
        if (inner == field.tag + 1) return field;
        if ((inner & 7) == kGroupEnd) malformed("a group ends with another group's tag");
      }
    case kGroupEnd:
      if (depth > 0) return field;
      malformed("a group ends that never began");
    default:
      malformed("a field has an unknown wire type");
  }
}

bool is_utf8(Span text) {
  constexpr uint32_t kSmallest[] = {0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size;) {
    const uint32_t lead = text.data[at++];
    if (lead < 0x80) continue;
    const size_t more = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    if (more == 0 || lead >= 0xf8 || more > text.size - at) return false;
    uint32_t point = lead & (0x3f >> more);
    for (size_t i = 0; i < more; ++i, ++at) {
      if (text.data[at] >> 6 != 2) return false;
      point = point << 6 | (text.data[at] & 0x3f);
    }
    if (point < kSmallest[more] || point > 0x10ffff || point >> 11 == 0xd800 >> 11) return false;
  }
  return true;
}

}  // namespace tfrio::wire
