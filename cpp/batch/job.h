// One batch's work: check the records, and decode each while it is still in the cache.
#pragma once

#include "batch/spare_threads.h"
#include "example/decoder.h"
#include "record/records.h"

namespace tfrio {

struct Job {
  ~Job() {
    if (records.scanned.size) records.files.back().file->release_behind(records.scanned);
  }

  Records records;
  std::optional<Batch> batch;
  size_t lead = 1;   // in order: how many batches further on this thread's next one will be
  size_t found = 0;  // records, before damaged ones were left out
  std::shared_ptr<SpareThreads> spare_threads;  // of its pipeline, if it is from one
};

// Leaves the sound records in `job.records`, up to the first fault that ends the reading, and,
// given a plan, their columns in `job.batch`. Bad data ends up in the records' error and losses.
void run(Job& job, const std::shared_ptr<const Plan>& plan, const ReadOptions& options);

// Decodes one of the checked records, with no batch axis. Throws a Fault that names its place.
Batch decode_single(Decoder& decoder, const Record& record, bool may_view);

}  // namespace tfrio
