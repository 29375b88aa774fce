#include "example/key_map.h"

namespace tfrio {

void KeyMap::insert(std::string_view key, uint32_t value) {
  keys_.emplace_back(key, value);
  if ((keys_.size() <= 64 ? 8 : 4) * keys_.size() <= buckets_.size()) {
    place(keys_.size() - 1);
  } else {
    --shift_;
    rebuild();
  }
}

void KeyMap::optimise() {
  uint64_t best_factor = factor_;
  size_t fewest = rebuild();
  for (size_t work = 0; fewest > 0 && work < 4096; work += keys_.size()) {
    factor_ = (factor_ * 6364136223846793005 + 1442695040888963407) | 1;
    if (const size_t collisions = rebuild(); collisions < fewest) {
      fewest = collisions;
      best_factor = factor_;
    }
  }
  factor_ = best_factor;
  rebuild();
}

size_t KeyMap::place(size_t key) {
  const Span text = span_of(keys_[key].first);
  const Words words = words_of(text);
  size_t at = first_bucket(text, words), collisions = 0;
  for (; buckets_[at].value != kAbsent; ++collisions) at = (at + 1) & (buckets_.size() - 1);
  buckets_[at] = {words, static_cast<uint32_t>(text.size), keys_[key].second, key};
  return collisions;
}

size_t KeyMap::rebuild() {
  buckets_.assign(size_t{1} << (64 - shift_), Bucket{});
  size_t collisions = 0;
  for (size_t key = 0; key < keys_.size(); ++key) collisions += place(key);
  return collisions;
}

}  // namespace tfrio
