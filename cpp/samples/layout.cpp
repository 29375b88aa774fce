#include <algorithm>
#include <numeric>

#include "index/hash.h"
#include "index/permutation.h"
#include "samples/packing.h"

namespace tfrio::samples {
namespace {

constexpr int kDraws = 16;  // More fill the rows no better.

// Sorts by distinct keys below `bound`. A radix sort in place: a layout has no memory for a copy.
template <class Key>
void sort_by(Placed* documents, size_t count, uint64_t bound, Key key) {
  constexpr size_t kBuckets = 256, kFew = 32;
  if (count <= kFew) {
    return std::sort(documents, documents + count,
                     [&](const Placed& a, const Placed& b) { return key(a) < key(b); });
  }
  int shift = 0;
  while ((bound - 1) >> shift >= kBuckets) shift += 8;
  const auto bucket_of = [&](const Placed& one) { return key(one) >> shift & (kBuckets - 1); };
  size_t next[kBuckets], end[kBuckets] = {};
  for (size_t i = 0; i < count; ++i) ++end[bucket_of(documents[i])];
  std::exclusive_scan(end, end + kBuckets, next, size_t{0});
  std::partial_sum(end, end + kBuckets, end);
  // A swap sends one document home. What comes back waits for the next sweep, so no swap of a sweep
  // waits for the one before.
  for (size_t left = count; left;) {
    for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
      left -= end[bucket] - next[bucket];
      for (size_t i = next[bucket]; i < end[bucket]; ++i) {
        std::swap(documents[i], documents[next[bucket_of(documents[i])]++]);
      }
    }
  }
  for (size_t bucket = 0, start = 0; shift && bucket < kBuckets; start = end[bucket++]) {
    sort_by(documents + start, end[bucket] - start, uint64_t{1} << shift, key);
  }
}

// The documents that have no row yet, ranked by size, and within a size by their shuffled place.
class Waiting {
 public:
  // `documents` are in that order.
  Waiting(Placed* documents, size_t count) : documents_(documents), count_(count) {
    for (size_t i = 0; i < count; ++i) {
      if (sizes_.empty() || documents[i].size != sizes_.back()) {
        sizes_.push_back(documents[i].size);
        groups_.push_back({static_cast<uint32_t>(i), 0});
      }
      ++groups_.back().left;
    }
    while (span_ <= groups_.size()) span_ *= 2;
    sizes_.resize(span_, UINT32_MAX);
    sums_.resize(span_);
    for (size_t node = 1; node < span_; ++node) {
      if (node <= groups_.size()) sums_[node] += groups_[node - 1].left;
      if (const size_t parent = node + lowest_bit(node); parent < span_)
        sums_[parent] += sums_[node];
    }
  }

  size_t count() const { return count_; }
  uint32_t size(size_t group) const { return sizes_[group]; }

  size_t count_within(uint32_t room) const {
    size_t node = 0, count = 0;
    for (size_t step = span_ / 2; step; step /= 2) {
      const size_t fits = -size_t{sizes_[node + step - 1] <= room};  // A mask, to spare a branch.
      count += sums_[node + step] & fits;
      node += step & fits;
    }
    return count;
  }

  size_t group_at(size_t rank) const {
    size_t node = 0;
    for (size_t step = span_ / 2; step; step /= 2) {
      const size_t before = -size_t{sums_[node + step] <= rank};
      rank -= sums_[node + step] & before;
      node += step & before;
    }
    return node;
  }

  // The room that one of `group` leaves, together with the longest other that then fits.
  uint32_t slack(size_t group, uint32_t room) const {
    room -= sizes_[group];
    const size_t fitting = count_within(room);
    if (!fitting) return room;
    size_t partner = group_at(fitting - 1);
    if (partner == group && groups_[group].left == 1) {
      if (fitting == 1) return room;
      partner = group_at(fitting - 2);
    }
    return room - sizes_[partner];
  }

  Placed& take(size_t group) {
    for (size_t node = group + 1; node < span_; node += lowest_bit(node)) --sums_[node];
    --count_;
    --groups_[group].left;
    return documents_[groups_[group].next++];
  }

 private:
  struct Group {
    uint32_t next, left;
  };

  static size_t lowest_bit(size_t node) { return node & -node; }

  Placed* documents_;
  size_t count_;
  size_t span_ = 1;              // a power of two, above the number of groups
  std::vector<Group> groups_;    // one for each size
  std::vector<uint32_t> sizes_;  // of the groups, and then too large to fit
  std::vector<uint32_t> sums_;   // a Fenwick tree of what the groups have left
};

// Drawing by rank keeps the mix of sizes, so the last rows have as good a choice as the first.
// Always taking the longest would leave them documents that are all alike.
int64_t fill_rows(Waiting waiting, uint32_t length, uint64_t state) {
  const auto draw = [&](size_t count) {
    state += 0x9e3779b97f4a7c15;
    return waiting.group_at((scramble(state) >> 32) * count >> 32);
  };
  int64_t rows = 0;
  for (; waiting.count(); ++rows) {
    uint32_t room = length;
    const auto put = [&](size_t group) {
      waiting.take(group).place = rows * length + (length - room);
      room -= waiting.size(group);
    };
    put(waiting.group_at(waiting.count() - 1));
    while (const size_t fitting = waiting.count_within(room)) {
      size_t best = waiting.group_at(fitting - 1);
      if (fitting == waiting.count() && room > 2 * uint64_t{waiting.size(best)}) {
        put(draw(fitting));
        continue;
      }
      uint32_t least = waiting.slack(best, room);
      for (int tries = 0; least && tries < kDraws; ++tries) {
        const size_t drawn = draw(fitting);
        if (const uint32_t slack = waiting.slack(drawn, room); slack < least) {
          best = drawn;
          least = slack;
        }
      }
      put(best);
    }
  }
  return rows;
}

// Calls `visit(i, item)` with the item of `order` at `place_of(i)`, for each i below `count`.
template <class PlaceOf, class Visit>
void permute(const Permutation& order, size_t count, PlaceOf place_of, Visit visit) {
  constexpr size_t kBlock = 256;
  int64_t places[kBlock], items[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    for (size_t i = 0; i < size; ++i) places[i] = place_of(start + i);
    order.take(places, size, items);
    for (size_t i = 0; i < size; ++i) visit(start + i, items[i]);
  }
}

// Fills `out` with the file's documents that have tokens, shuffled. Returns how many those are.
size_t shuffle(const PackingRules& rules, const int64_t* lengths, const FileDocuments& file,
               Placed* out) {
  const auto number = [&](size_t i) { return file.numbers ? file.numbers[i] : file.first + i; };
  size_t count = 0, next = 0;
  for (size_t i = 0; i < file.count; ++i) count += lengths[number(i)] > 0;
  const auto put = [&](size_t, int64_t place) {
    while (lengths[number(next)] <= 0) ++next;
    const auto document = static_cast<uint32_t>(number(next++));
    const int64_t size = lengths[document] + rules.has_end;
    out[place] = {place, document,
                  static_cast<uint32_t>(rules.whole ? std::min(size, rules.length) : size)};
  };
  permute(Permutation(count, file.key), count, [](size_t i) { return i; }, put);
  return count;
}

int64_t join(Placed* documents, size_t count, int64_t length, int64_t first_row) {
  int64_t place = first_row * length;
  for (size_t i = 0; i < count; place += documents[i++].size) documents[i].place = place;
  return (place + length - 1) / length - first_row;
}

int64_t fit(Placed* documents, size_t count, int64_t length, int64_t first_row, uint64_t key) {
  sort_by(documents, count, (length + 1) * count,
          [count](const Placed& one) -> uint64_t { return one.size * count + one.place; });
  const int64_t rows = fill_rows({documents, count}, static_cast<uint32_t>(length), key + 1);
  // They were filled from the longest document down, and a slice of them should be a fair sample.
  permute(
      Permutation(rows, key + 2), count, [&](size_t i) { return documents[i].place / length; },
      [&](size_t i, int64_t row) {
        documents[i].place = row * length + documents[i].place % length;
      });
  sort_by(documents, count, rows * length, [](const Placed& one) -> uint64_t { return one.place; });
  for (size_t i = 0; i < count; ++i) documents[i].place += first_row * length;
  return rows;
}

}  // namespace

int64_t lay_out(const PackingRules& rules, const int64_t* lengths, const FileDocuments& file,
                int64_t first_row, Placed*& out) {
  Placed* const documents = out;
  const size_t count = shuffle(rules, lengths, file, documents);
  out += count;
  return rules.whole ? fit(documents, count, rules.length, first_row, file.key)
                     : join(documents, count, rules.length, first_row);
}

}  // namespace tfrio::samples
