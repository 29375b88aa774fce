// The records of a file mostly have the same keys in the same order. A layout is that order, learnt
// from one record; following it confirms each entry with a few comparisons, and looks nothing up.
#pragma once

#include <optional>

#include "example/key_map.h"
#include "example/usual.h"

namespace tfrio {

// A key that the plan reads. A row is marked by its number plus one, so that nothing needs
// clearing between records.
struct Slot {
  // For a field of a few float32 or of one int64: where its rows go, and how long one is.
  uint8_t* direct = nullptr;
  uint32_t direct_size = 0;
  Kind direct_kind = Kind::none;
  bool guessed = false;  // The field has any count, and is direct only while its rows are alike.
  std::optional<uint32_t> appended;  // the key's only field, if `Collected::add_usual` suits it
  size_t written = 0;                // the row that was last written directly
  size_t seen = 0;                   // the row of `entry`
  Span entry{nullptr, 0};
};

class Layout {
 public:
  // Returns false unless all entries of `map` are usual and have different keys, which, with
  // `all_keys`, must all be in `keys`. The layout
  // points into `slots`.
  bool learn(Span map, const KeyMap& keys, std::vector<Slot>& slots, bool all_keys);
  // If `map` has this layout: writes the direct slots' row, notes the other entries, returns true.
  bool follow(Span map, size_t row) const;
  // The slots that `follow` does not write.
  const std::vector<uint32_t>& unwritten() const { return unwritten_; }

 private:
  enum class Action : uint8_t { skip, note, floats, one_int };

  // An entry's bytes up to its values. The masks hide those that vary.
  struct Step {
    uint64_t head, head_mask;
    uint64_t second, second_mask;
    uint64_t tail, tail_mask;  // `tail` is for the fewest bytes of values
    uint8_t* out;
    Slot* slot;
    uint32_t middle;  // in `middles_`: the words between the second and the tail
    uint8_t prefix_size, second_at;
    uint8_t least_entry_size, size_range;
    uint8_t out_size;
    Action action;
  };

  void add_step(const uint8_t* entry, Slot* slot);

  std::vector<Step> steps_;
  std::vector<uint64_t> middles_;
  std::vector<uint32_t> unwritten_;
};

}  // namespace tfrio
