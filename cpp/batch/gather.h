// Random access: from record numbers to records.
#pragma once

#include <unordered_map>

#include "index/offsets.h"

namespace tfrio {

struct Shard {
  std::shared_ptr<const Offsets> offsets;
  std::shared_ptr<const LocalFile> file;  // null while the bytes are not on this machine
  uint64_t number;
};

// The records of one batch, with all that reading them needs. It outlives changes to its catalog.
struct Selection {
  struct Pick {
    uint64_t record;
    size_t shard;  // in `shards`
  };
  std::vector<Pick> picks;
  std::vector<Shard> shards;
  std::unordered_map<size_t, Block> fetched;  // by position: frames of shards that have no file
  // If not empty, by position: the only part of the payload that is wanted. It is gathered as if it
  // were a record, whose header and footer are the bytes around it.
  std::vector<Extent> parts;
  bool wants_whole_files = false;  // whether later batches will take the files' other records

  // What must be read for a pick. Call it under a `MappedRead` of the shard's offsets.
  Extent frame(size_t position) const;
  // Finds the frames; neither their headers nor their payloads are checked yet.
  Records gather(const ReadOptions& options) const;
};

// Numbers the records of many files. One thread uses it at a time.
class Catalog {
 public:
  explicit Catalog(const std::vector<uint64_t>& record_counts);

  uint64_t size() const { return starts_.back(); }
  // A shard needs its offsets before it is gathered from, and its file unless frames are fetched.
  void attach(size_t shard, std::shared_ptr<const Offsets> offsets,
              std::shared_ptr<const LocalFile> file);
  // Negative numbers count from the end. Throws std::out_of_range.
  Selection select(const int64_t* numbers, size_t count);
  // The shard of one record, and its number there. The shard is null if it is out of range.
  std::pair<const Shard*, uint64_t> find(int64_t number) const;

 private:
  size_t shard_of(uint64_t number) const;

  std::vector<Shard> shards_;
  std::vector<uint64_t> starts_;
  std::vector<size_t> place_in_selection_;
};

}  // namespace tfrio
