#include "example/layout.h"

namespace tfrio {
namespace {

constexpr size_t kOverhead = usual::kBeforeKey + usual::kAfterKey;
constexpr uint64_t kSizesInTail =
    (usual::after_key(Kind::none, 1) - usual::after_key(Kind::none, 0)) << 16;

}  // namespace

bool Layout::learn(Span map, const KeyMap& keys, std::vector<Slot>& slots, bool all_keys) {
  steps_.clear();
  middles_.clear();
  std::vector<bool> used(slots.size()), written(slots.size());
  for (size_t at = 0; at < map.size;) {
    // A copy, as a mapped file could change between a check and what relies on it.
    uint8_t entry[2 + usual::kLargestEntry] = {};
    const size_t present = std::min(sizeof entry, map.size - at);
    std::memcpy(entry, map.data + at, present);
    const size_t size = 2 + entry[1], key_size = entry[3];
    if (entry[0] != wire::kItem || entry[2] != wire::kKey || size > present ||
        key_size + kOverhead > size)
      return false;
    const uint8_t* const value = entry + usual::kBeforeKey + key_size;
    if (value[0] != wire::kValue || value + 2 + value[1] != entry + size) return false;
    const uint32_t number = keys.find({entry + usual::kBeforeKey, key_size});
    if (number == KeyMap::kAbsent && all_keys) return false;
    add_step(entry, number == KeyMap::kAbsent ? nullptr : &slots[number]);
    if (number != KeyMap::kAbsent) {
      if (used[number]) return false;
      used[number] = true;
      written[number] = steps_.back().action != Action::note;
    }
    at += size;
  }
  unwritten_.clear();
  for (uint32_t number = 0; number < slots.size(); ++number) {
    if (!written[number]) unwritten_.push_back(number);
  }
  return !steps_.empty();
}

void Layout::add_step(const uint8_t* entry, Slot* slot) {
  const size_t prefix_size = entry[3] + kOverhead, size = 2 + entry[1] - prefix_size;
  Step step{};
  step.slot = slot;
  step.prefix_size = prefix_size;
  step.action = slot ? Action::note : Action::skip;
  step.tail_mask = UINT32_MAX;  // The list itself is not looked at.
  size_t least = 0, most = usual::kLargestEntry + 2 - prefix_size;
  if (slot && slot->direct &&
      usual::load_after_key(entry + prefix_size) == usual::after_key(slot->direct_kind, size)) {
    const bool floats = slot->direct_kind == Kind::floats;
    if (floats ? size == slot->direct_size : size >= 1 && size <= 8) {
      step.action = floats ? Action::floats : Action::one_int;
      step.tail_mask = UINT64_MAX;
      step.out = slot->direct;
      step.out_size = slot->direct_size;
      least = floats ? size : 1;
      most = std::min<size_t>(most, slot->direct_size);
    }
  }
  step.least_entry_size = prefix_size + least - 2;
  step.size_range = most - least;

  // Of a word at `at`, the bytes that come before the tail's sizes.
  const auto constant_bytes = [&](size_t at) {
    const size_t count = prefix_size - usual::kAfterKey - at;
    return count >= 8 ? UINT64_MAX : (uint64_t{1} << 8 * count) - 1;
  };
  step.head = load<uint64_t>(entry);
  step.head_mask = constant_bytes(0) & ~uint64_t{0xff00};
  step.second_at = std::min<size_t>(8, prefix_size - 8);
  step.second = load<uint64_t>(entry + step.second_at);
  step.second_mask = constant_bytes(step.second_at);
  step.tail = load<uint64_t>(entry + prefix_size - 8) - (size - least) * kSizesInTail;
  step.middle = middles_.size();
  for (size_t at = 16; at + 8 < prefix_size; at += 8) {
    middles_.push_back(load<uint64_t>(entry + at));
    middles_.push_back(constant_bytes(at));
  }
  steps_.push_back(step);
}

bool Layout::follow(Span map, size_t row) const {
  const uint8_t* at = map.data;
  const uint8_t* const end = map.end();
  for (const Step& step : steps_) {
    const size_t prefix_size = step.prefix_size;
    if (end - at < 2) return false;
    const size_t entry_size = at[1], extra = entry_size - step.least_entry_size;
    if (extra > step.size_range || entry_size + 2 > static_cast<size_t>(end - at)) return false;
    const uint8_t *const values = at + prefix_size, *const next = at + 2 + entry_size;
    uint64_t difference =
        ((load<uint64_t>(at) ^ step.head) & step.head_mask) |
        ((load<uint64_t>(at + step.second_at) ^ step.second) & step.second_mask) |
        ((load<uint64_t>(values - 8) ^ (step.tail + extra * kSizesInTail)) & step.tail_mask);
    if (prefix_size > 24) {
      const uint64_t* middle = middles_.data() + step.middle;
      for (const uint8_t* word = at + 16; word + 8 < values; word += 8, middle += 2) {
        difference |= (load<uint64_t>(word) ^ middle[0]) & middle[1];
      }
    }
    if (difference) return false;
    if (step.action == Action::one_int) {
      if (!usual::decode_one_int(next, extra + 1, step.out + 8 * row)) return false;
    } else if (step.action == Action::floats) {
      usual::copy_floats(values, step.out_size, step.out + row * step.out_size);
    } else if (step.action == Action::note) {
      step.slot->seen = row + 1;
      step.slot->entry = {at + 2, entry_size};
    }
    at = next;
  }
  return at == end;
}

}  // namespace tfrio
