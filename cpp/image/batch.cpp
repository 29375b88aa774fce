#include "image/batch.h"

#include <memory>

#include "image/jpeg.h"

namespace tfrio::image {
namespace {

// Decoding this many takes a few times as long as starting a thread.
constexpr size_t kPixelsWorthAHelper = 50'000;

template <class Step>
bool passes(std::vector<Item>& items, size_t number, Step step) try {
  step(items[number]);
  return true;
} catch (Fault& fault) {
  items[number].fault = std::move(fault.at(Fault::kUnknown, number));
  return false;
}

}  // namespace

void read_headers(std::vector<Item>& items) {
  for (size_t i = 0; i < items.size(); ++i)
    passes(items, i, [](Item& item) { item.header = read_header(item.encoded); });
}

std::vector<size_t> decode(std::vector<Item>& items, const std::vector<size_t>& chosen,
                           bool gray_or_rgb, Team& team, size_t threads,
                           std::function<void()> poll) {
  std::vector<size_t> ours, others;
  size_t pixels = 0;
  for (size_t i : chosen) {
    const Header& header = *items[i].header;
    const auto require_end = [](Item& item) { require_jpeg_end(item.encoded); };
    if (header.format == Format::jpeg && !passes(items, i, require_end)) continue;
    const bool is_ours = gray_or_rgb && JpegDecoder::decodes(header);
    (is_ours ? ours : others).push_back(i);
    if (is_ours) pixels += header.height * header.width;
  }
  if (ours.empty()) return others;

  const auto make = [&] {
    return [&, decoder = std::make_shared<JpegDecoder>()](size_t n) {
      passes(items, ours[n], [&](Item& item) {
        decoder->decode(item.encoded, *item.header, item.view, item.target);
      });
    };
  };
  const size_t worth_a_helper = 1 + kPixelsWorthAHelper * ours.size() / pixels;
  share({ours.size(), worth_a_helper, make, std::move(poll)}, team, threads);
  return others;
}

}  // namespace tfrio::image
