// Makes batches ahead of one consumer, in order, on native threads.
//
// The consumer pushes input, either pieces of files or selections, and takes finished jobs. While
// it waits it does jobs itself, so `threads` counts it too.
#pragma once

#include "batch/gather.h"
#include "batch/job.h"
#include "record/scanner.h"

namespace tfrio {

struct PipelineOptions {
  ReadOptions read;
  size_t batch_size = 1;
  // Batches may be short: they end after about this many bytes, or when the input runs dry.
  std::optional<size_t> loose_bytes;
  size_t threads = 1;
  size_t prefetch = 1;
};

class Pipeline {
 public:
  // With no plan, records are checked but not decoded.
  Pipeline(std::shared_ptr<const Plan> plan, const PipelineOptions& options);
  Pipeline(const Pipeline&) = delete;
  // Joins the threads; in a forked child, which has none of them, abandons their state.
  ~Pipeline();

  void push(Piece piece);
  void push(Selection selection);
  void finish();
  // Whether more input would be put to use soon.
  bool hungry() const;
  // Null if there is no more without further input. Stop at the first job with an error.
  std::unique_ptr<Job> next();

 private:
  class State;
  std::unique_ptr<State> state_;
  const int owner_pid_;
};

}  // namespace tfrio
