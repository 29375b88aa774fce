// Input: a byte that chooses the format, then an index.
#include <algorithm>

#include "batch/gather.h"
#include "batch/job.h"
#include "files.h"
#include "fuzz/target.h"
#include "index/keys.h"

namespace tfrio::testing {
namespace {

enum Format { kBinary, kText, kKeys, kFormats };

constexpr size_t kRecords = 12;
constexpr size_t kTableHeader = 48, kHeaderChecksum = 44, kBlockEntries = 4096;

std::string payload_of(size_t record) { return std::string(record * 3, 'a' + record); }

// The file that the indexes claim to describe.
struct Data {
  std::string frames;
  std::vector<uint64_t> bounds{0};

  Data() {
    for (size_t record = 0; record < kRecords; ++record) {
      frames += frame_of(payload_of(record));
      bounds.push_back(frames.size());
    }
  }
};

const Data& data() {
  static const Data made;
  return made;
}

// Whatever an index says, reading by it gives real records or an error.
void read_by(const std::shared_ptr<const Offsets>& offsets, bool map) {
  static const MemoryFile stored(span_of(data().frames));
  static const std::shared_ptr<const LocalFile> files[] = {stored.open(false), stored.open(true)};
  Catalog catalog({offsets->records()});
  catalog.attach(0, offsets, files[map]);
  std::vector<int64_t> numbers;
  while (numbers.size() < std::min(offsets->records(), kRecords)) numbers.push_back(numbers.size());
  if (!numbers.empty()) numbers.push_back(-1);
  const ReadOptions options{false, map ? OnError::skip : OnError::raise};
  Job job{catalog.select(numbers.data(), numbers.size()).gather(options), {}};
  run(job, nullptr, options);
  CHECK(job.records.error || job.records.size() + job.records.losses.size() == numbers.size());
  for (const Record& record : job.records) {
    const auto& bounds = data().bounds;
    const size_t real = std::find(bounds.begin(), bounds.end(), record.offset) - bounds.begin();
    CHECK(real < kRecords && record.payload.text() == payload_of(real));
  }
}

void check_offsets(Offsets loaded, bool map) {
  const auto offsets = std::make_shared<const Offsets>(std::move(loaded));
  const Buffer bounds = offsets->bounds();
  const uint64_t* const first = bounds.data<uint64_t>();
  CHECK(bounds.size<uint64_t>() == offsets->records() + 1);
  read_by(offsets, map);
  if (offsets->records() > 100) return;  // Text grows slowly in buffers of exact size.
  const Buffer text = offsets->to_text();
  if (first[0] != 0 || first[offsets->records()] > kLongestPayload) return;
  try {
    CHECK(Offsets::from_text(text.span()).bounds().span().text() == bounds.span().text());
  } catch (const Fault&) {
    CHECK(!"our own text was refused");
  }
}

void check_keys(Table table) {
  const auto shared = std::make_shared<const Table>(std::move(table));
  const Table& keys = *shared;
  KeySearch search;
  search.add(shared, 0);
  for (size_t record = 0; record < kRecords; ++record) {
    const std::string value = payload_of(record);
    std::vector<int64_t> found = search.candidates(span_of(value)), expected;
    if (keys.size() > 500) continue;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (i > 0 && keys[i] < keys[i - 1]) return;
      if (keys[i] >> 32 == crc32c::of(span_of(value))) expected.push_back(keys[i] & UINT32_MAX);
    }
    CHECK(found == expected);
  }
  keys.check_all_blocks();
}

}  // namespace

std::string sample(Random& random) {
  const size_t choice = random.below(256);
  const std::string head(1, static_cast<char>(choice));
  if (choice % kFormats == kKeys) {
    KeysBuilder keys;
    for (size_t i = random.below(20); i > 0; --i) {
      keys.add(span_of(payload_of(random.below(kRecords))), i);
    }
    return head + std::string(keys.finish({}, "id").image().text());
  }
  std::vector<uint64_t> bounds = data().bounds;
  bounds.resize(1 + random.below(bounds.size()));
  while (random.one_in(3)) bounds.push_back(bounds.back() + kFrameOverhead + random.number(60));
  if (choice % kFormats == kText) {
    const Offsets offsets = Offsets::from_bounds(bounds.data(), bounds.size(), {});
    return head + std::string(offsets.to_text().span().text());
  }
  if (random.one_in(100)) bounds.resize(kBlockEntries - 1 + random.below(3), 1000);
  return head +
         std::string(Offsets::from_bounds(bounds.data(), bounds.size(), {}).table().image().text());
}

// Writes the checksums of a table, as far as its header can be believed.
void fix_up(uint8_t* input, size_t size) {
  if (size < 1 + kTableHeader || input[0] % kFormats == kText) return;
  uint8_t* const image = input + 1;
  const uint32_t of_header = crc32c::of({image, kHeaderChecksum});
  store(image + kHeaderChecksum, of_header);
  const size_t width = load<uint32_t>(image + 12), entries = load<uint64_t>(image + 16);
  if (entries > size) return;
  size_t at = kTableHeader + width * entries;
  for (size_t first = 0; first < entries && at + 4 < size; first += kBlockEntries, at += 4) {
    const size_t bytes = std::min(kBlockEntries, entries - first) * width;
    store(image + at, crc32c::of({image + kTableHeader + first * width, bytes}, of_header));
  }
}

void check_input(Span input) try {
  if (input.size == 0) return;
  const Block image = Block::copy_of({input.data + 1, input.size - 1});
  const bool map = input.data[0] >= 128;
  switch (input.data[0] % kFormats) {
    case kBinary:
      return check_offsets(Offsets(Table(kOffsetsMagic, image)), map);
    case kText:
      return check_offsets(Offsets::from_text(image.bytes), map);
    default:
      return check_keys(Table(kKeysMagic, image));
  }
} catch (const Fault& fault) {
  CHECK(fault.cause == Cause::stale);
}

}  // namespace tfrio::testing
