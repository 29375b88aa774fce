#include "example/layout.h"

#include "base/kernels.h"
#include "os/cpu.h"

namespace tfrio {
namespace {

constexpr size_t kOverhead = usual::kBeforeKey + usual::kAfterKey;
constexpr size_t kOutLead = 128;  // The processor cannot follow as many columns as a table has.
constexpr size_t kLongestInt = 8;
constexpr uint64_t kSizesInTail =
    (usual::after_key(Kind::none, 1) - usual::after_key(Kind::none, 0)) << 16;

}  // namespace

bool Layout::learn(Span map, const KeyMap& keys, std::vector<Slot>& slots, bool all_keys) {
  runs_.clear();
  entries_.clear();
  entries_.reserve(slots.size());
  windows_.resize(0);
  middles_.clear();
  least_bytes_ = open_floats_ = 0;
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
    add(entry, number == KeyMap::kAbsent ? nullptr : &slots[number]);
    if (number != KeyMap::kAbsent) {
      if (used[number]) return false;
      used[number] = true;
      written[number] = entries_.back().action != Action::note;
    }
    at += size;
  }
  end_floats();
  unwritten_.clear();
  for (uint32_t number = 0; number < slots.size(); ++number) {
    if (!written[number]) unwritten_.push_back(number);
  }
  return !entries_.empty();
}

void Layout::add(const uint8_t* stored, Slot* slot) {
  const Entry entry = entries_.emplace_back(describe(stored, slot));
  if (entry.action != Action::floats) end_floats();
  least_bytes_ += 2 + entry.least_entry_size;
  if (entry.action == Action::floats) {
    if (open_floats_++ == 0) {  // Room for a window that starts before a short run.
      float_bytes_.assign(kWindowBytes, 0);
      float_mask_.assign(kWindowBytes, 0);
    }
    float_bytes_.insert(float_bytes_.end(), stored, stored + entry.prefix_size + entry.out_size);
    float_mask_.insert(float_mask_.end(), entry.prefix_size, 0xff);
    float_mask_.insert(float_mask_.end(), entry.out_size, 0);
  } else if (entry.action == Action::one_int && least_bytes_ >= kWindowBytes &&
             entry.prefix_size + kLongestInt <= kWindowBytes) {
    add_int_windows(stored, entry.prefix_size);
    extend_run(Way::ints, 1);
  } else if (entry.action == Action::skip && entry.prefix_size <= kWindowBytes) {
    add_key_window(stored);
    extend_run(Way::skips, 1);
  } else {
    extend_run(Way::words, 1);
  }
}

// A window also confirms that exactly the last byte of the value ends a varint.
void Layout::add_int_windows(const uint8_t* stored, size_t prefix_size) {
  uint8_t bytes[kWindowBytes + kLongestInt] = {}, mask[kWindowBytes + kLongestInt] = {};
  const size_t start = kWindowBytes - prefix_size;
  std::memcpy(bytes + start, stored, prefix_size);
  std::memset(mask + start, 0xff, prefix_size);
  store(mask + kWindowBytes, varint::kContinuationBits);
  for (size_t size = 1; size <= kLongestInt; ++size) {
    const uint64_t after_key = usual::after_key(Kind::ints, size);
    bytes[start + 1] = prefix_size + size - 2;
    std::memcpy(bytes + kWindowBytes - usual::kAfterKey, &after_key, usual::kAfterKey);
    Window& window = *windows_.grow<Window>(1);
    std::memcpy(window.bytes, bytes + size, kWindowBytes);
    std::memcpy(window.mask, mask + size, kWindowBytes);
    bytes[kWindowBytes + size - 1] = 0x80;
  }
}

// Up to the tag that follows the key, without the entry's size.
void Layout::add_key_window(const uint8_t* stored) {
  Window& window = *windows_.grow<Window>(1) = {};
  std::memcpy(window.bytes, stored, kWindowBytes);
  std::memset(window.mask, 0xff, usual::kBeforeKey + stored[3] + 1);
  window.mask[1] = 0;
}

void Layout::end_floats() {
  const size_t entries = std::exchange(open_floats_, 0);
  if (entries == 0) return;
  if (least_bytes_ < kWindowBytes) return extend_run(Way::words, entries);
  const size_t size = float_bytes_.size() - kWindowBytes;
  for (size_t covered = 0; covered < size;) {
    covered = std::min(covered + kWindowBytes, size);
    Window& window = *windows_.grow<Window>(1);
    std::memcpy(window.bytes, &float_bytes_[covered], kWindowBytes);
    std::memcpy(window.mask, &float_mask_[covered], kWindowBytes);
  }
  extend_run(Way::floats, entries);
  runs_.back().bytes = size;
}

void Layout::extend_run(Way way, size_t entries) {
  if (runs_.empty() || runs_.back().way != way) runs_.push_back({way, 0, 0});
  runs_.back().entries += entries;
}

Layout::Entry Layout::describe(const uint8_t* stored, Slot* slot) {
  const size_t prefix_size = stored[3] + kOverhead, size = 2 + stored[1] - prefix_size;
  Entry entry{};
  entry.slot = slot;
  entry.prefix_size = prefix_size;
  entry.action = slot ? Action::note : Action::skip;
  entry.tail_mask = UINT32_MAX;  // The list itself is not looked at.
  size_t least = 0, most = usual::kLargestEntry + 2 - prefix_size;
  if (slot && slot->direct &&
      usual::load_after_key(stored + prefix_size) == usual::after_key(slot->direct_kind, size)) {
    const bool floats = slot->direct_kind == Kind::floats;
    if (floats ? size == slot->direct_size : size >= 1 && size <= kLongestInt) {
      entry.action = floats ? Action::floats : Action::one_int;
      entry.tail_mask = UINT64_MAX;
      entry.out = slot->direct;
      entry.out_size = slot->direct_size;
      least = floats ? size : 1;
      most = std::min<size_t>(most, slot->direct_size);
    }
  }
  entry.least_entry_size = prefix_size + least - 2;
  entry.size_range = most - least;

  // Of a word at `at`, the bytes that come before the tail's sizes.
  const auto constant_bytes = [&](size_t at) {
    const size_t count = prefix_size - usual::kAfterKey - at;
    return count >= 8 ? UINT64_MAX : (uint64_t{1} << 8 * count) - 1;
  };
  entry.head = load<uint64_t>(stored);
  entry.head_mask = constant_bytes(0) & ~uint64_t{0xff00};
  entry.second_at = std::min<size_t>(8, prefix_size - 8);
  entry.second = load<uint64_t>(stored + entry.second_at);
  entry.second_mask = constant_bytes(entry.second_at);
  entry.tail = load<uint64_t>(stored + prefix_size - 8) - (size - least) * kSizesInTail;
  entry.middle = middles_.size();
  for (size_t at = 16; at + 8 < prefix_size; at += 8) {
    middles_.push_back(load<uint64_t>(stored + at));
    middles_.push_back(constant_bytes(at));
  }
  return entry;
}

// One record on its way through a layout. Each kernel is `follow`, compiled for its own
// instructions.
struct Layout::Follower {
  const uint8_t* at;
  const uint8_t* const end;
  const size_t row;
  const Window* window;

  // Gathers the bits in which windows differ from the record.
  template <class Vector>
  struct Difference {
    Vector bits{};

    TFRIO_INLINE void add(const Window& expected, const uint8_t* last) {
      for (size_t i = 0; i < kWindowBytes; i += sizeof(Vector)) {
        Vector found, bytes, mask;
        std::memcpy(&found, last - kWindowBytes + i, sizeof found);
        std::memcpy(&bytes, expected.bytes + i, sizeof bytes);
        std::memcpy(&mask, expected.mask + i, sizeof mask);
        bits |= (found ^ bytes) & mask;
      }
    }
    TFRIO_INLINE bool none() const {
      uint64_t all = 0;
      for (size_t i = 0; i < sizeof(Vector) / 8; ++i) all |= bits[i];
      return all == 0;
    }
  };

  struct Portable {
    using Vector = uint64_t __attribute__((vector_size(16)));
    static TFRIO_INLINE uint64_t squeeze(uint64_t word) { return varint::squeeze(word); }
  };

  TFRIO_INLINE bool by_words(const Entry& entry, const uint64_t* middles) {
    const size_t prefix_size = entry.prefix_size;
    if (end - at < 2) return false;
    const size_t entry_size = at[1], extra = entry_size - entry.least_entry_size;
    if (extra > entry.size_range || entry_size + 2 > static_cast<size_t>(end - at)) return false;
    const uint8_t *const values = at + prefix_size, *const next = at + 2 + entry_size;
    uint64_t difference =
        ((load<uint64_t>(at) ^ entry.head) & entry.head_mask) |
        ((load<uint64_t>(at + entry.second_at) ^ entry.second) & entry.second_mask) |
        ((load<uint64_t>(values - 8) ^ (entry.tail + extra * kSizesInTail)) & entry.tail_mask);
    if (prefix_size > 24) {
      const uint64_t* middle = middles + entry.middle;
      for (const uint8_t* word = at + 16; word + 8 < values; word += 8, middle += 2) {
        difference |= (load<uint64_t>(word) ^ middle[0]) & middle[1];
      }
    }
    if (difference) return false;
    if (entry.action == Action::one_int) {
      if (!usual::decode_one_int(next, extra + 1, entry.out + 8 * row)) return false;
    } else if (entry.action == Action::floats) {
      usual::copy_floats(values, entry.out_size, entry.out + row * entry.out_size);
    } else if (entry.action == Action::note) {
      entry.slot->seen = row + 1;
      entry.slot->entry = {at + 2, entry_size};
    }
    at = next;
    return true;
  }

  template <class Isa>
  TFRIO_INLINE bool floats(const Entry* entry, const Entry* last, size_t size) {
    if (size > static_cast<size_t>(end - at)) return false;
    Difference<typename Isa::Vector> difference;
    for (size_t covered = kWindowBytes; covered < size; covered += kWindowBytes)
      difference.add(*window++, at + covered);
    difference.add(*window++, at + size);
    for (; entry < last; ++entry) {
      const size_t out_size = entry->out_size;
      at += entry->prefix_size;
      prefetch(entry->out + row * out_size, kOutLead);
      usual::copy_floats(at, out_size, entry->out + row * out_size);
      at += out_size;
    }
    return difference.none();
  }

  template <class Isa>
  TFRIO_INLINE bool ints(const Entry* entry, const Entry* last) {
    Difference<typename Isa::Vector> difference;
    for (; entry < last; ++entry, window += kLongestInt) {
      if (at + 1 >= end) return false;
      const size_t entry_size = at[1], extra = entry_size - entry->least_entry_size;
      at += 2 + entry_size;
      if (extra >= kLongestInt || at > end) return false;
      difference.add(window[extra], at);
      prefetch(entry->out + 8 * row, kOutLead);
      store(entry->out + 8 * row, Isa::squeeze(load<uint64_t>(at - 8) >> (56 - 8 * extra)));
    }
    return difference.none();
  }

  // Stops where a window would pass the end, and leaves `entry` there.
  template <class Isa>
  TFRIO_INLINE bool skips(const Entry*& entry, const Entry* last) {
    const Window* expected = std::exchange(window, window + (last - entry));
    Difference<typename Isa::Vector> difference;
    for (; entry < last && end - at >= static_cast<ptrdiff_t>(kWindowBytes); ++entry) {
      const size_t entry_size = at[1], extra = entry_size - entry->least_entry_size;
      const size_t feature_size = at[entry->prefix_size - usual::kAfterKey + 1];
      if (extra > entry->size_range || feature_size != extra + usual::kAfterKey - 2) return false;
      difference.add(*expected++, at + kWindowBytes);
      at += 2 + entry_size;
    }
    return at <= end && difference.none();
  }

  template <class Isa>
  static TFRIO_INLINE bool follow(const Layout& layout, Span map, size_t row) {
    Follower record{map.data, map.end(), row, layout.windows_.data<Window>()};
    const Entry* entry = layout.entries_.data();
    for (const Run& run : layout.runs_) {
      const Entry* const last = entry + run.entries;
      if (run.way == Way::floats) {
        if (!record.floats<Isa>(entry, last, run.bytes)) return false;
      } else if (run.way == Way::ints) {
        if (!record.ints<Isa>(entry, last)) return false;
      } else {
        if (run.way == Way::skips && !record.skips<Isa>(entry, last)) return false;
        for (; entry < last; ++entry) {
          if (!record.by_words(*entry, layout.middles_.data())) return false;
        }
      }
      entry = last;
    }
    return record.at == record.end;
  }

#if defined(__x86_64__)
  struct Avx2 {
    using Vector = uint64_t __attribute__((vector_size(32)));
    // An intrinsic could not be inlined into code that the portable kernel shares.
    static TFRIO_INLINE uint64_t squeeze(uint64_t word) {
      asm("pext %1, %0, %0" : "+r"(word) : "r"(~varint::kContinuationBits));
      return word;
    }
  };

  __attribute__((target("avx2,bmi2"))) static bool follow_avx2(const Layout& layout, Span map,
                                                               size_t row) {
    return follow<Avx2>(layout, map, row);
  }
#endif

  static std::vector<Kernel> usable_kernels() {
    std::vector<Kernel> kernels;
#if defined(__x86_64__)
    if (const os::Cpu has = os::cpu(); has.avx2 && has.quick_pext)
      kernels.push_back({"avx2", follow_avx2});
#endif
    kernels.push_back({"portable", follow<Portable>});
    return kernels;
  }
};

const Layout::Kernel Layout::kKernel = choose_kernel(Follower::usable_kernels());

}  // namespace tfrio
