#include "batch/job.h"

#include <algorithm>

namespace tfrio {
namespace {

constexpr size_t kCacheLine = 64;
constexpr ptrdiff_t kPagesAhead = 32;
constexpr ptrdiff_t kPagesAtOnce = 8;
constexpr size_t kPrefetchBytes = 2048;  // kept in flight ahead of the record at hand

// Fetches the coming records of a shuffled batch, which the processor cannot foresee.
class Prefetcher {
 public:
  explicit Prefetcher(const Records& records)
      : untouched_(records.begin()), next_(records.begin()), end_(records.end()) {}

  void reach_past(const Record& current) {
    // One early touch finds a record's page, so that the fetches of its other lines need not wait.
    // A touch itself waits for the page tables, and those of a burst wait together.
    if (untouched_ - &current < kPagesAhead) {
      const Record* const stop = untouched_ + std::min(kPagesAtOnce, end_ - untouched_);
      for (; untouched_ < stop; ++untouched_) __builtin_prefetch(untouched_->payload.data);
    }
    for (; next_ < end_ && (ahead_ < kPrefetchBytes || next_ <= &current + 1); ++next_) {
      const size_t size = extent(*next_);
      const uint8_t* const frame = next_->payload.data - kHeaderBytes;
      for (size_t at = 0; at < size; at += kCacheLine) __builtin_prefetch(frame + at);
      __builtin_prefetch(frame + size - 1);
      ahead_ += size;
    }
    ahead_ -= extent(current);
  }

 private:
  static size_t extent(const Record& record) {
    return std::min(record.payload.size + kFrameOverhead, kPrefetchBytes);
  }

  const Record *untouched_, *next_;
  const Record* const end_;
  size_t ahead_ = 0;
};

// While a batch is decoded, fetches the part of the file that this thread will probably scan next.
// Waiting for memory and for page faults then overlaps other work, and holds up no other thread.
class LookAhead {
 public:
  LookAhead(const Records& records, size_t lead) {
    const Extent scanned = records.scanned;
    if (scanned.size == 0 || scanned.size > std::min(kMostBytes, records.size() * kLongRecord))
      return;
    const LocalFile& file = *records.files.back().file;
    const uint64_t from = std::min(scanned.offset + lead * scanned.size, file.size());
    next_ = untouched_ = file.mapping() + from;
    end_ = next_ + std::min(scanned.size, file.size() - from);
  }

  void advance(size_t bytes) {
    owed_ += bytes;
    if (next_ >= untouched_ && next_ < end_) {  // A prefetch does not map a page.
      static_cast<void>(*static_cast<const volatile uint8_t*>(next_));
      untouched_ = next_ + kFaultBytes;
    }
    for (; owed_ >= 2 * kCacheLine && next_ < end_;
         owed_ -= 2 * kCacheLine, next_ += 2 * kCacheLine) {
      __builtin_prefetch(next_, 0, 2);
      __builtin_prefetch(next_ + kCacheLine, 0, 2);
    }
  }

 private:
  static constexpr size_t kMostBytes = 2 << 20;
  // Of longer records, the fetches would come in bursts, and mostly for pages not yet mapped.
  static constexpr size_t kLongRecord = 32 << 10;
  static constexpr size_t kFaultBytes = 4 << 10;

  const uint8_t *next_ = nullptr, *end_ = nullptr, *untouched_ = nullptr;
  size_t owed_ = 0;
};

Fault misplaced(const Record& record) {
  const Header header = Header::at(record.payload.data - kHeaderBytes);
  if (!header.sound()) return bad_header();
  return {Cause::stale, "the index gives this record " + std::to_string(record.payload.size) +
                            " bytes, and its header " + std::to_string(header.length) +
                            "; build the index again"};
}

bool header_matches(const Record& record) {
  const Header header = Header::at(record.payload.data - kHeaderBytes);
  return header.length == record.payload.size && header.sound();
}

Fault& blame(const Record& record, Fault& fault) {
  if (fault.cause == Cause::parse) fault.evidence = record.payload.text();
  return record.locate(fault);
}

// Drops the records from the one that did not decode.
void end_at(Records& records, Fault& fault) {
  const size_t row = fault.record;
  records.error = blame(records.begin()[row], fault);
  records.truncate(row);
}

// Moves the sound records to the front, so that a decoder's row is also a place in `records`.
void check_and_add(Job& job, Decoder* decoder, const ReadOptions& options) {
  Records& records = job.records;
  LookAhead look_ahead(records, job.lead);
  Prefetcher prefetcher(records);
  const bool indexed = !records.headers_checked;
  size_t kept = 0;
  for (const Record& record : records) {
    if (indexed) prefetcher.reach_past(record);
    look_ahead.advance(record.payload.size + kFrameOverhead);
    const bool placed = !indexed || header_matches(record);
    if (TFRIO_LIKELY(placed && (!options.verify || payload_is_sound(record.payload)))) {
      records.begin()[kept++] = record;
      if (decoder) decoder->add(record.payload);
      continue;
    }
    Fault fault = placed ? bad_payload() : misplaced(record);
    fault.bytes_lost = record.payload.size + kFrameOverhead;
    const OnError on_error = fault.cause == Cause::stale ? OnError::raise : options.on_error;
    if (!records.report(record.locate(fault), on_error)) break;
  }
  records.truncate(kept);
}

void check_and_decode(Job& job, Decoder& decoder, const ReadOptions& options) {
  Records& records = job.records;
  // After a fault, the records before it are decoded again, so that no column has a part row.
  for (bool checked = false; !job.batch; checked = true) try {
      decoder.begin(records.size());
      if (checked) {
        for (const Record& record : records) decoder.add(record.payload);
      } else {
        check_and_add(job, &decoder, options);
      }
      job.batch = decoder.finish();
    } catch (Fault& fault) {
      end_at(records, fault);
    }
}

}  // namespace

void run(Job& job, const std::shared_ptr<const Plan>& plan, const ReadOptions& options) {
  Records& records = job.records;
  job.found = records.size();
  try {
    const MappedRead reading(records.files);
    if (plan) {
      Decoder decoder(plan);
      check_and_decode(job, decoder, options);
    } else {
      check_and_add(job, nullptr, options);
    }
    check_unchanged(records.files);
  } catch (Fault& changed) {  // It explains any other fault, and spoils all that was read.
    job.batch.reset();
    records = {};
    records.error = std::move(changed);
  }
  std::stable_sort(records.losses.begin(), records.losses.end(),
                   [](const Fault& a, const Fault& b) {
                     return std::pair(a.file, a.offset) < std::pair(b.file, b.offset);
                   });
}

Batch decode_single(Decoder& decoder, const Record& record, bool may_view) try {
  decoder.begin(1, true, may_view);
  decoder.add(record.payload);
  return decoder.finish();
} catch (Fault& fault) {
  throw blame(record, fault);
}

}  // namespace tfrio
